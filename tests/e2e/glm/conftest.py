import pytest

from tests.e2e.glm.lab import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
