import pytest
from playwright.sync_api import sync_playwright

from tests.reports.browsing import CHROMIUM


@pytest.fixture(autouse=True)
def templates(tmp_path, monkeypatch):
    """An empty TemplateFlow folder, so that no test depends on what this machine has cached."""
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(folder := tmp_path / "templateflow"))
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)
