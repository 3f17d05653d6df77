"""The `rest2task-templates` command, the only one that downloads anything."""

import argparse
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rest2task_app.cli.main import exit_status
from rest2task_app.errors import ResourceError, UsageError
from rest2task_app.runtime.atomic import write_bytes

USUAL = ("MNI152NLin2009cAsym", "MNI152NLin6Asym", "fsLR")
# What reports/anatomy.py draws on. The first that a template has is fetched.
QUERIES: tuple[dict[str, Any], ...] = (
    {"suffix": "T1w", "extension": ".nii.gz", "resolution": 1, "desc": "brain"},
    {"suffix": "T1w", "extension": ".nii.gz", "resolution": 1, "desc": None},
    {"suffix": "T1w", "extension": ".nii.gz", "desc": None},
    {"suffix": "inflated", "extension": ".surf.gii"},
)
TRANSFORM = {"suffix": "xfm", "extension": ".h5"}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="rest2task-templates",
        description="Download the anatomy that reports draw maps on, and name peaks by, from TemplateFlow, into "
        "TEMPLATEFLOW_HOME (default: ~/.cache/templateflow). No map or score depends on that.",
    )
    parser.add_argument(
        "templates",
        nargs="*",
        default=USUAL,
        metavar="TEMPLATE",
        help=f"names in TemplateFlow (default: {' '.join(USUAL)})",
    )
    parser.add_argument(
        "--transforms",
        action="store_true",
        help="also the transforms between MNI152NLin6Asym and MNI152NLin2009cAsym, which carry "
        "group maps and atlases from one into the other",
    )
    arguments = parser.parse_args(argv)
    return exit_status(lambda: _fetch(arguments.templates, arguments.transforms))


def _fetch(names: Sequence[str], transforms: bool) -> None:
    """The client writes in place, so it downloads elsewhere: a cut connection damages nothing."""
    from rest2task_app.bids.templates import ATLAS_IMAGE, ATLASES, OTHER_MNI152, template_home

    home, warped = template_home(), OTHER_MNI152 if transforms else {}
    os.environ["TEMPLATEFLOW_HOME"] = str(home)
    try:
        from templateflow import TemplateFlowClient  # its import writes to that folder

        TemplateFlowClient(home).cache.ensure()  # licences, and the listing that other tools expect
        with TemporaryDirectory() as scratch:
            client = TemplateFlowClient(scratch, use_datalad=False)
            client.cache.ensure()
            for folder in Path(scratch).glob("tpl-*/"):
                if folder.name.removeprefix("tpl-") not in (*names, *warped):
                    shutil.rmtree(folder)  # indexing the whole archive takes seconds
            queries = [(name, _query(client, name)) for name in names]
            queries += [
                (name, {"atlas": atlas, **ATLAS_IMAGE}) for name in names for atlas in ATLASES
            ]
            queries += [(to, {"from": start, **TRANSFORM}) for start, to in warped.items()]
            for name, query in queries:
                _copy_missing(client, name, query, home)
    except (OSError, RuntimeError) as error:
        raise ResourceError(
            f"Cannot fetch templates into {home}: {error}. This needs the internet and a "
            "TEMPLATEFLOW_HOME that can be written. The folder can also be copied from elsewhere."
        ) from error


def _query(client: Any, name: str) -> dict[str, Any]:
    for query in QUERIES:
        if client.ls(name, **query):
            return query
    raise UsageError(
        f"TemplateFlow has no T1w image and no inflated surface of '{name}'. "
        f"Give a space's label without its cohort or resolution, such as {USUAL[0]}."
    )


def _copy_missing(client: Any, name: str, query: dict[str, Any], home: Path) -> None:
    for listed in client.ls(name, **query):
        path = home / listed.relative_to(client.cache.config.root)
        if path.is_symlink() and not path.exists():
            raise UsageError(f"{path} is a link to nothing. Under DataLad, use `datalad get`.")
        if not (path.exists() and path.stat().st_size):
            client.get(name, **query)
            write_bytes(path, listed.read_bytes())
        print(path)
