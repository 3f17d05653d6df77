"""Run the tutorials, write their output into their pages, and photograph their reports.

    python -m docs.tools.tutorials [FOLDER]

The commands run in FOLDER, which must be new, or else in a temporary one. It needs chromium.
"""

import io
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

from testdata.tutorials import DOCS, STEP, TUTORIALS, run

WIDTH = 1000


@dataclass(frozen=True)
class Picture:
    report: str  # under the folder of the tutorials
    start: str  # the CSS selector of the element at the top of the picture
    height: int  # in pixels


PICTURES = {
    "patient-summary": Picture("patient/maps/sub-new.html", "body", 760),
    "patient-distances": Picture("patient/maps/sub-new.html", "#clusters-1", 675),
    "study-findings": Picture("study/results/group.html", "body", 760),
    "study-prediction": Picture("study/maps/sub-new.html", "#map-1-2", 565),
}


def refresh(page: Path, folder: Path) -> None:
    """Replace the output that a page shows by that of running its commands in `folder`."""

    def rerun(step: re.Match[str]) -> str:
        return f"$ {step['command']}\n{run(step['command'], folder)}"

    folder.mkdir(parents=True)
    page.write_text(STEP.sub(rerun, page.read_text()))


def photograph(folder: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, picture in PICTURES.items():
            page = browser.new_page(viewport={"width": WIDTH, "height": picture.height})
            page.goto((folder / picture.report).resolve().as_uri(), wait_until="networkidle")
            page.locator(picture.start).first.evaluate("element => element.scrollIntoView()")
            image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            framed = ImageOps.expand(image, 1, "silver")
            framed.save(DOCS / f"pictures/{name}.png", optimize=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(sys.argv[1] if sys.argv[1:] else temporary)
        for name, page in TUTORIALS.items():
            refresh(page, folder / name)
        photograph(folder)


if __name__ == "__main__":
    main()
