"""A study that is small enough to be run many times, and its undisturbed result."""

import pytest

from rest2task_app.models.contract import Method
from rest2task_app.signal.images import Image
from rest2task_app.simulate.population import Population
from rest2task_app.simulate.study import write_study
from tests.e2e.runtime.helpers import LABELS, OPTIONS
from tests.support import train


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    root = tmp_path_factory.mktemp("small")
    write_study(root, Population(mm=18, networks=6), LABELS, frames=110, repeats=1)
    return root


@pytest.fixture(scope="session")
def undisturbed(small, tmp_path_factory):
    train(small, output := tmp_path_factory.mktemp("undisturbed"), *OPTIONS)
    return output


@pytest.fixture(scope="module", autouse=True)
def few_resamples():
    """The bootstrap would take half the time of these tests, and none of them reads an interval."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rest2task_app.stats.inference.RESAMPLES", 5)
        yield


@pytest.fixture
def reads(monkeypatch):
    """The name of a BOLD run, for each time that its data are read in this process."""
    names, read = [], Image.read

    def counted(self, *arguments, **options):
        if "_bold." in self.path.name:
            names.append(self.path.name)
        return read(self, *arguments, **options)

    monkeypatch.setattr(Image, "read", counted)
    return names


@pytest.fixture
def extractions(monkeypatch):
    """An item for each time that the ensemble's features are computed in this process."""
    calls, features = [], Method.features

    def counted(self, rest):
        if self.name == "ensemble":
            calls.append(rest.minutes)
        return features(self, rest)

    monkeypatch.setattr(Method, "features", counted)
    return calls
