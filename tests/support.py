"""What many tests use: the command, the maps that it writes, and the optional real data."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import nibabel as nib
import pandas as pd
import pytest

from rest2task_app.cli.main import main
from testdata.shared import SHARED

needs_shared = pytest.mark.skipif(
    not (SHARED / "real").is_dir(), reason="the real test data are absent; see docs/development.md"
)


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str


def rest2task(*arguments, status=0, reports=False):
    """Run the command in this process, on one core, and check its exit status."""
    words = [str(word) for word in arguments]
    words += [] if "--nprocs" in words else ["--nprocs", "1"]
    words += [] if reports else ["--no-reports"]
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            code = main(words)
        except SystemExit as stop:
            code = stop.code
    assert code == status, err.getvalue()
    return Result(code, out.getvalue(), err.getvalue())


def train(study, output, *options, **checks):
    """The group level on a folder that `write_study` made."""
    maps = f"statmaps={study / 'statmaps'}"
    return rest2task(study / "fmriprep", output, "group", "-d", maps, *options, **checks)


def maps_of(output, label="*", desc="ensemble", stat="z"):
    """The maps of one person, or of all, by file name."""
    paths = sorted(output.glob(f"sub-{label}/**/*_stat-{stat}_desc-{desc}_statmap.*"))
    return {path.name: nib.load(path).get_fdata() for path in paths if path.suffix != ".json"}


def set_aside(output, name):
    """The one file of a name that calls into a folder have superseded last."""
    return max(output.glob(f".outdated/*/{name}"))


def table(output, name):
    return pd.read_csv(output / "group" / f"{name}.tsv", sep="\t")
