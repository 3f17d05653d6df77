"""Open a participant report in a real browser, with the network off."""

import shutil
from contextlib import contextmanager

import pytest

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
needs_chromium = pytest.mark.skipif(
    not CHROMIUM, reason="no chromium on PATH to open the report in"
)
SCREEN = {"width": 1280, "height": 720}


@contextmanager
def opened(browser, html, folder):
    """The page, which must make no request, raise no error and open no dialog."""
    (path := folder / "report.html").write_text(html, "utf-8")
    trouble, requests = [], []
    with browser.new_context(offline=True, viewport=SCREEN) as context:
        page = context.new_page()
        for event in ("console", "pageerror"):
            page.on(event, lambda message: trouble.append(str(message)))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri(), timeout=120_000)
        page.locator(".viewer").wait_for(timeout=120_000)
        yield page
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert trouble == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def readout(page):
    """The viewer's name of the place under its cursor, and each map's value there."""
    texts = page.locator(".readout .place, .readout .value").all_inner_texts()
    return [text.replace("\N{MINUS SIGN}", "-") for text in texts]
