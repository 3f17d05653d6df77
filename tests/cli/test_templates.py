"""TemplateFlow's own client, with `requests.get` replaced: nothing is downloaded."""

import gzip
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import requests

from rest2task_app.bids.spaces import Space
from rest2task_app.bids.templates import OTHER_MNI152, find_template_transform
from rest2task_app.cli import templates
from rest2task_app.reports.anatomy import background, cached_surface

VERTICES = 32492
VOLUME = gzip.compress(nib.Nifti1Image(np.ones((3, 4, 5), np.float32), np.eye(4)).to_bytes())
SURFACE = nib.GiftiImage(
    darrays=[
        nib.gifti.GiftiDataArray(np.ones((VERTICES, 3), np.float32), "pointset"),
        nib.gifti.GiftiDataArray(np.array([[0, 1, 2]], np.int32), "triangle"),
    ]
).to_bytes()


@pytest.fixture
def archive(tmp_path, monkeypatch):
    archive = SimpleNamespace(home=tmp_path / "templateflow", asked=[], cut=False)

    def get(url, **_):
        archive.asked.append(url)
        content = SURFACE if url.endswith(".gii") else VOLUME

        def blocks(_):
            yield content[:20]
            if archive.cut:
                raise requests.ConnectionError("the connection was cut")
            yield content[20:]

        return SimpleNamespace(status_code=200, headers={}, iter_content=blocks)

    monkeypatch.setattr(requests, "get", get)
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(archive.home))
    return archive


def test_reports_find_what_was_fetched_and_nothing_is_fetched_twice(archive):
    assert templates.main([]) == 0
    assert len(archive.asked) == 8  # two volumes, two atlases for each, and two surfaces
    for name in ("MNI152NLin2009cAsym", "MNI152NLin6Asym", "fsLR"):
        assert background(Space(name, "volume")).shape == (3, 4, 5)
    for side in "LR":
        assert len(cached_surface(Space("fsLR", "grayordinates"), side, VERTICES)[0]) == VERTICES
    assert (archive.home / "tpl-MNI152NLin2009cAsym/LICENSE").stat().st_size

    archive.asked.clear()
    assert templates.main(["fsLR", "MNIPediatricAsym"]) == 0
    assert all("MNIPediatricAsym" in url for url in archive.asked)
    assert background(Space("MNIPediatricAsym", "volume", cohort="2")).shape == (3, 4, 5)


def test_the_transforms_between_templates_are_fetched_on_request(archive):
    assert templates.main(["fsLR", "--transforms"]) == 0
    assert sum(url.endswith("xfm.h5") for url in archive.asked) == 2
    for source, target in OTHER_MNI152.items():
        image = archive.home / f"tpl-{source}_dseg.nii.gz"
        assert not find_template_transform(image, Space(target, "volume")).inverted


def test_a_cut_connection_leaves_no_half_file(archive, capsys):
    archive.cut = True
    assert templates.main(["MNI152NLin6Asym"]) == 74
    assert "the connection was cut" in capsys.readouterr().err
    assert not any(path.stat().st_size for path in archive.home.rglob("*.nii.gz"))


def test_an_unknown_name_is_refused_before_any_download(archive, capsys):
    assert templates.main(["fsLR", "MNI"]) == 2
    assert "'MNI'" in capsys.readouterr().err
    assert not archive.asked


def test_a_folder_that_cannot_be_made_is_named(archive, capsys):
    archive.home.touch()
    assert templates.main([]) == 74
    assert str(archive.home) in capsys.readouterr().err
    assert not archive.asked
