"""TemplateFlow's folder, and its transforms between the two MNI152 templates. Nothing is downloaded."""

import os
from pathlib import Path

from rest2task_app.errors import InputError
from rest2task_app.signal.warp import Transform

OTHER_MNI152 = {"MNI152NLin2009cAsym": "MNI152NLin6Asym", "MNI152NLin6Asym": "MNI152NLin2009cAsym"}


def template_home() -> Path:
    """Return TemplateFlow's folder."""
    home = os.environ.get("TEMPLATEFLOW_HOME") or os.path.expanduser("~/.cache/templateflow")  # noqa: PTH111
    return Path(home)


def is_fetched(path: Path) -> bool:
    """Whether a file of TemplateFlow's has content. The others are empty, or links to nothing."""
    return os.access(path, os.R_OK) and path.stat().st_size > 0


def find_template_transform(image: Path, source: str, target: str) -> Transform:
    """Find what takes the target template's points to the source's, where an image is read."""
    direct, opposite = (
        template_home() / f"tpl-{to}" / f"tpl-{to}_from-{start}_mode-image_xfm.h5"
        for start, to in ((source, target), (target, source))
    )
    for path in filter(is_fetched, (direct, opposite)):
        return Transform(path, inverted=path == opposite)
    raise InputError(
        f"{image} is in {source}, and the runs in {target}. TemplateFlow's transform carries it "
        f"over, but {direct} has not been fetched. Run `rest2task-templates --transforms` where "
        "there is internet, with the same TEMPLATEFLOW_HOME."
    )
