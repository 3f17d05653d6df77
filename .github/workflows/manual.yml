name: Manual

on:
  push:
    branches: [main]
    tags: ["*"]
  pull_request:

permissions:
  contents: read

jobs:
  manual:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v5

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Build the site
        run: make docs

      - name: Run the tutorials
        run: .venv/bin/pytest tests/test_tutorials.py

      - uses: actions/upload-artifact@v4
        with:
          name: manual
          path: site
