"""TemplateFlow's folder, and its transforms between the two MNI152 templates. Nothing is downloaded."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rest2task_app.bids.names import parse
from rest2task_app.bids.spaces import Space, check_named_space
from rest2task_app.errors import InputError
from rest2task_app.signal.warp import Transform

OTHER_MNI152 = {"MNI152NLin2009cAsym": "MNI152NLin6Asym", "MNI152NLin6Asym": "MNI152NLin2009cAsym"}
ATLASES = ("HOCPA", "HOSPA")  # Harvard-Oxford's cortical and subcortical structures
ATLAS_IMAGE = {"suffix": "dseg", "extension": ".nii.gz", "resolution": 2, "desc": "th25"}


def template_home() -> Path:
    """Return TemplateFlow's folder."""
    home = os.environ.get("TEMPLATEFLOW_HOME") or os.path.expanduser("~/.cache/templateflow")  # noqa: PTH111
    return Path(home)


def is_fetched(path: Path) -> bool:
    """Whether a file of TemplateFlow's has content. The others are empty, or links to nothing."""
    return os.access(path, os.R_OK) and path.stat().st_size > 0


def fetched_file(template: str, **query: Any) -> Path | None:
    """Ask TemplateFlow's client for a file, among those that have been fetched.

    The client is shown only links to those, since it would take seconds to index the whole archive,
    and its import would fill an empty folder.
    """
    home = template_home()
    files = (home / f"tpl-{template}").rglob("tpl-*.g[iz]*")
    if not (fetched := list(filter(is_fetched, files))):
        return None
    os.environ["TEMPLATEFLOW_HOME"] = str(home)
    from templateflow import TemplateFlowClient

    with TemporaryDirectory() as view:
        for path in fetched:
            link = view / path.relative_to(home)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.absolute())
        listed = TemplateFlowClient(view, use_datalad=False).ls(template, **query)
        return min(listed).readlink() if listed else None


def nearest_template(space: Space, present: Collection[str | None], option: str | None) -> Space:
    """Return a map's space, or the other MNI152 template if the runs or `--space` have only that."""
    other = OTHER_MNI152.get(space.label)
    if other and other in present and (space.template not in present or other in (option or "")):
        return replace(space, template=other)
    return space


def find_template_transform(image: Path, space: Space) -> Transform | None:
    """Find what takes a space's points to those of a volume in the other MNI152 template.

    An image in the space itself needs none, and one that names any other space is refused.
    """
    named = Space.of_published(parse(image))
    source, target = named.label, space.label
    if not (named.kind == "volume" and space.is_voxels and OTHER_MNI152.get(target) == source):
        check_named_space(image, space)
        return None
    direct, opposite = (
        template_home() / f"tpl-{to}" / f"tpl-{to}_from-{start}_mode-image_xfm.h5"
        for start, to in ((source, target), (target, source))
    )
    for path in filter(is_fetched, (direct, opposite)):
        return Transform(path, inverted=path == opposite)
    raise InputError(
        f"{image} is in {source}, and the data are in {target}. TemplateFlow's transform carries it "
        f"over, but {direct} has not been fetched. Run `rest2task-templates --transforms` where "
        "there is internet, with the same TEMPLATEFLOW_HOME."
    )
