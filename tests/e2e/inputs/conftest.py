import pytest

from tests.e2e.inputs.folders import RestRun, predict


@pytest.fixture(scope="session")
def clean(newcomers, model, tmp_path_factory):
    """The maps of sub-a from the folder as it was written."""
    output = tmp_path_factory.mktemp("clean")
    maps = predict(newcomers / "fmriprep", output, model, "--participant-label", "a")[1]
    assert len(maps) == 3
    return maps


@pytest.fixture
def run(patients):
    return RestRun(patients)
