"""Real processes of the command, and comparisons of what they leave."""

import subprocess
import sys

import numpy as np
from safetensors import safe_open

from tests.support import maps_of

LABELS = list("123456")
OPTIONS = ("--folds", 2)
TIMEOUT = 600  # seconds; only so that a hang fails


def start(*arguments, before="", **options):
    """The command in a process of its own, after the Python statements in `before`."""
    code = f"{before}\nimport sys\nfrom rest2task_app.cli.main import main\nsys.exit(main())"
    words = [*map(str, arguments), "--no-reports", "--nprocs", "1"]
    return subprocess.Popen(
        [sys.executable, "-c", code, *words],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, status=0):
    """Wait for a process, check its exit status, and return its stderr."""
    try:
        errors = process.communicate(timeout=TIMEOUT)[1]
    finally:
        process.kill()
    assert process.returncode == status, errors
    return errors


def group(study, output):
    return study / "fmriprep", output, "group", "-d", f"statmaps={study / 'statmaps'}", *OPTIONS


def assert_same_maps(output, expected, tolerance=0.0):
    ours, theirs = maps_of(output), maps_of(expected)
    assert theirs
    assert ours.keys() == theirs.keys()
    for name, values in theirs.items():
        np.testing.assert_allclose(ours[name], values, rtol=0, atol=tolerance, err_msg=name)


def entries(output, holding):
    """The cache entries of an output folder that hold an array of some name."""

    def holds(path):
        with safe_open(path, "numpy") as file:
            return holding in set(file.keys())

    return sorted(filter(holds, output.glob(".cache/*/*.safetensors")))


def contents(output):
    """The bytes of every result, by its path."""
    files = (path for path in output.rglob("*") if path.is_file() and ".cache" not in path.parts)
    return {path.relative_to(output): path.read_bytes() for path in files}
