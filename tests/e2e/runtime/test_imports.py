"""Commands that should answer at once load no library that takes long to import."""

import subprocess
import sys

import pytest

from tests.e2e.runtime.helpers import TIMEOUT

HEAVY = {
    *("accelerate", "distributed", "matplotlib", "monai", "nilearn", "nireports"),
    *("nitransforms", "sklearn", "statsmodels", "torch"),
    *(f"scipy.{part}" for part in ("linalg", "ndimage", "sparse", "spatial", "special", "stats")),
}
# Stops at the first such import, so that the traceback shows who asked for it.
WATCHED = """
import sys

class Watch:
    def find_spec(self, name, *_):
        assert name not in {unwanted}, name + " is imported"

sys.meta_path.insert(0, Watch())
from rest2task_app.cli.main import main
sys.exit(main())
"""


def output_without(unwanted, *arguments):
    command = [sys.executable, "-c", WATCHED.format(unwanted=unwanted), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_help_does_without_even_numpy():
    assert "--participant-label" in output_without(
        HEAVY | {"bids", "pandas", "numpy", "pydantic"}, "--help"
    )


@pytest.mark.parametrize("with_model", [False, True])
def test_a_dry_run_for_one_person(small, undisturbed, tmp_path, with_model):
    step = ("--model", undisturbed / "models/ensemble") if with_model else ("--steps", "prepare")
    options = ("--dry-run", "--participant-label", "2", *step)
    told = output_without(HEAVY, small / "fmriprep", tmp_path, "participant", *options)
    assert "Usable: 1 participant" in told
