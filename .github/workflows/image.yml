name: Image

on:
  push:
    branches: [main]
    tags: ["*"]
  pull_request:

permissions:
  contents: read

jobs:
  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { cuda: "12.6", torch: cu126 }
          - { cuda: "13", torch: cu130 }
          - { cuda: cpu, torch: cpu }
    env:
      CUDA: ${{ matrix.cuda }}
      TORCH: ${{ matrix.torch }}
    steps:
      - uses: actions/checkout@v5

      - name: Make room for the CUDA libraries
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet

      - name: Build
        run: docker build --build-arg CUDA="$CUDA" --tag rest2task .

      - name: Check the entrypoint, torch and the templates
        run: |
          docker run --rm rest2task --version
          docker run --rm --entrypoint pip rest2task show torch | grep "^Version: .*+$TORCH$"
          docker run --rm --entrypoint test rest2task \
            -s /opt/templateflow/tpl-fsLR/tpl-fsLR_den-32k_hemi-L_inflated.surf.gii

      - name: Run the demo and the main job, offline and not as root
        run: |
          mkdir demo results
          job=(docker run --rm --network none --read-only --tmpfs /tmp:exec --user "$(id -u):$(id -g)")
          "${job[@]}" -v "$PWD/demo:/out" --entrypoint rest2task-demo rest2task /out
          "${job[@]}" -v "$PWD/demo:/data:ro" -v "$PWD/results:/out" \
            --entrypoint bash rest2task /opt/source/container/job.sh
