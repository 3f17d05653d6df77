"""Anatomical names from atlases that lie in TemplateFlow's folder, here planted ones."""

import nibabel as nib
import numpy as np

from rest2task_app.bids.spaces import Space
from rest2task_app.reports.region_names import anatomical_atlas

SPACE = Space("MNI152NLin6Asym", "volume")


def plant(home, atlas, names, labels, grid):
    (folder := home / "tpl-MNI152NLin6Asym").mkdir(parents=True, exist_ok=True)
    rows = (f"{index}\t{name}\n" for index, name in enumerate(names))
    table = folder / f"tpl-MNI152NLin6Asym_atlas-{atlas}_dseg.tsv"
    table.write_text("".join(["index\tname\n", *rows]))
    image = folder / f"tpl-MNI152NLin6Asym_res-02_atlas-{atlas}_desc-th25_dseg.nii.gz"
    nib.save(grid.image(labels.astype(np.uint8)), image)


def test_locations_are_named_after_structures_and_not_after_tissues(
    population, tmp_path, monkeypatch
):
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path))
    grid, y = population.grid, population.grid.points[:, 1]
    assert anatomical_atlas(SPACE, grid) is None
    plant(tmp_path, "HOCPA", ["Frontal Pole", "Occipital Pole"], (y > 30) + 2 * (y < -80), grid)
    plant(tmp_path, "HOSPA", ["Left Cerebral Cortex", "Left Thalamus"], 1 + (abs(y) < 10), grid)
    atlas = anatomical_atlas(SPACE, grid)
    expected = np.select(
        [y > 30, y < -80, abs(y) < 10], ["Frontal Pole", "Occipital Pole", "Thalamus"], ""
    )
    assert [atlas.names.get(label, "") for label in atlas.labels] == expected.tolist()
    assert anatomical_atlas(Space("MNIPediatricAsym", "volume"), grid) is None
