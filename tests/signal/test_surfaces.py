"""fsaverage's meshes, and GIFTI files in the forms that tools write."""

import gzip
import hashlib

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from nilearn.datasets import load_fsaverage

from rest2task_app.errors import InputError
from rest2task_app.runtime.digest import checksum, digest
from rest2task_app.signal import fsaverage
from rest2task_app.signal.grid import GridMismatchError, SurfaceGrid, cifti_grid, grid_from_arrays
from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import read_atlas
from rest2task_app.signal.mirror import counterparts
from tests.e2e.inputs.folders import hemisphere, save_gifti, truncate

VALUES = np.random.default_rng(0).normal(size=(5, 2 * 642)).astype(np.float32)
# Of the triangles of FreeSurfer's own fsaverage, as 64-bit integers.
TRIANGLES_164K = "9e25355e06f1b3cd"


def grid_of(vertices, is_fsaverage=True):
    return SurfaceGrid(np.arange(2 * vertices), (vertices, vertices), is_fsaverage)


def test_subdivision_numbers_vertices_as_freesurfer_does():
    assert hashlib.sha256(fsaverage.triangles(163842).tobytes()).hexdigest()[:16] == TRIANGLES_164K


@pytest.mark.parametrize("vertices", [642, 10242, 40962])
def test_neighbours_are_the_meshs_own(vertices):
    edges = fsaverage.triangles(vertices)[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
    expected = np.unique(np.sort(np.vstack([edges, edges + vertices])), axis=0)
    np.testing.assert_array_equal(np.unique(grid_of(vertices).geometry.edges, axis=0), expected)


def test_fsaverages_counterparts_are_mirror_images_in_the_anatomy():
    grid, pial = grid_of(10242), load_fsaverage("fsaverage5")["pial"].parts
    points = np.vstack([pial["left"].coordinates, pial["right"].coordinates])
    other = counterparts(grid)
    gaps = np.linalg.norm(points * (-1, 1, 1) - points[other], axis=1)
    assert np.median(gaps) < 2.5 and np.percentile(gaps, 99) < 8
    assert (other[other] == grid.index).mean() > 0.6
    on_spheres = np.linalg.norm(grid.points * (-1, 1, 1) - grid.points[other], axis=1)
    assert np.median(on_spheres) < 3

    part = grid.subset(grid.index % 3 > 0)
    paired = (found := counterparts(part)) >= 0
    np.testing.assert_array_equal(part.index[found[paired]], other[part.index[paired]])


def test_fslrs_counterparts_share_a_number():
    grid = grid_of(32492, False)
    np.testing.assert_array_equal(counterparts(grid), np.roll(grid.index, 32492))
    assert not grid_of(5000, False).is_placed


def test_maps_pass_between_fsaverages_meshes_and_no_others():
    coarse, fine = grid_of(10242), grid_of(40962)
    height = coarse.points[None, :, 2].astype(np.float32)
    refined = fine.take(height, coarse)[0]
    np.testing.assert_allclose(refined[0], fine.points[:, 2], atol=0.1)
    np.testing.assert_array_equal(coarse.take(refined, fine)[0], height)
    with pytest.raises(GridMismatchError, match="another mesh"):
        coarse.check_accepts(grid_of(10242, False))
    assert grid_from_arrays(fine.to_arrays()).aligns_with(fine)


def test_a_cifti_cortex_and_a_gifti_pair_match_vertex_by_vertex():
    right, left = (
        cifti2.BrainModelAxis.from_surface(np.array(vertices), 50, f"Cortex{side}")
        for side, vertices in (("Right", [7, 3]), ("Left", [4]))
    )
    dense, pair = cifti_grid(right + left), grid_of(50, False)
    assert dense.take(np.arange(100.0)[None], pair)[0].tolist() == [[57, 53, 4]]
    values, present = pair.take(np.array([[57.0, 53, 4]]), dense)
    assert values[0, present].tolist() == np.flatnonzero(present).tolist() == [4, 53, 57]


@pytest.mark.parametrize(
    "options", [{}, {"encoding": "ASCII"}, {"encoding": "B64BIN"}, {"intent": "time series"}]
)
def test_every_encoding_is_read_from_either_hemisphere(options, tmp_path):
    path = save_gifti(tmp_path / "hemi-L_bold.func.gii", VALUES, **options)
    image = open_image(hemisphere(path, "R"))
    assert (image.path, image.frames, str(image.grid)) == (path, 5, str(grid_of(642)))
    positions, frames = np.array([0, 641, 642, 1000]), np.array([1, 4])
    np.testing.assert_allclose(
        image.read(positions, frames), VALUES[frames][:, positions], atol=1e-5
    )


@pytest.mark.parametrize(
    "names",
    [
        ("lh.z.gii", "rh.z.gii"),
        ("z.L.func.gii", "z.R.func.gii"),
        ("z_left.gii.gz", "z_right.gii.gz"),
        ("left_hand_hemi-L.shape.gii", "left_hand_hemi-R.shape.gii"),
    ],
)
@pytest.mark.parametrize("ordering", ["C", "F"])
def test_a_matrix_in_one_array_and_other_names_of_hemispheres(names, ordering, tmp_path):
    for name, half in zip(names, np.split(VALUES, 2, axis=1), strict=True):
        array = nib.gifti.GiftiDataArray(half.T.copy(), ordering=ordering)
        content = nib.GiftiImage(darrays=[array]).to_bytes()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    np.testing.assert_array_equal(open_image(tmp_path / names[0]).read(), VALUES)


def test_other_meshes_of_the_same_size_are_not_taken_for_fsaverage(tmp_path):
    path = save_gifti(tmp_path / "hemi-L_space-onavg_bold.func.gii", VALUES)
    assert not open_image(path).grid.is_placed


def test_hemispheres_that_contradict_their_names_are_refused(tmp_path):
    for side, content in zip("RL", grid_of(642).encode(VALUES[0], "z"), strict=True):
        (tmp_path / f"hemi-{side}.func.gii").write_bytes(content)
    with pytest.raises(InputError, match=r"hemi-L\.func\.gii says that it holds the right"):
        open_image(tmp_path / "hemi-R.func.gii")


def test_keys_and_checksums_cover_both_hemispheres(tmp_path):
    path = save_gifti(tmp_path / "hemi-L.func.gii", VALUES)
    before = digest(path), checksum(path)
    changed = save_gifti(tmp_path / "other" / path.name, -VALUES)
    hemisphere(changed, "R").replace(hemisphere(path, "R"))
    assert digest(path) != before[0] and checksum(path) != before[1]
    np.testing.assert_array_equal(open_image(path).read()[:, 642:], -VALUES[:, 642:])


def test_hemispheres_that_both_count_from_one_get_their_own_labels(tmp_path):
    for side in "LR":
        table = nib.gifti.GiftiLabelTable()
        for key, name in enumerate(("wall", f"{side} front", f"{side} back")):
            table.labels.append(label := nib.gifti.GiftiLabel(key))
            label.label = name
        array = nib.gifti.GiftiDataArray(np.arange(642, dtype=np.int32) % 3, "label")
        nib.GiftiImage(labeltable=table, darrays=[array]).to_filename(
            tmp_path / f"{side}.label.gii"
        )
    atlas = read_atlas(tmp_path / "L.label.gii", grid_of(642))
    names = [atlas.names.get(label) for label in atlas.labels[[0, 1, 2, 642, 643, 644]]]
    assert names == [None, "L front", "L back", None, "R front", "R back"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda right: right.unlink(), "hemi-R.func.gii is not beside it"),
        (truncate, "hemi-R.func.gii is damaged"),
        (lambda right: nib.GiftiImage().to_filename(right), "hemi-R.func.gii is empty"),
        (
            lambda right: nib.GiftiImage(darrays=nib.load(right).darrays[:3]).to_filename(right),
            "has 5 frames, and hemi-R.func.gii has 3",
        ),
        (
            lambda right: right.write_text(right.read_text().replace("<Data>", "<Data>AAAA")),
            "hemi-R.func.gii is damaged",
        ),
        (
            lambda right: right.write_text(
                right.read_text().replace("INTENT_NONE", "INTENT_POINTSET")
            ),
            "is a mesh",
        ),
    ],
)
def test_the_faulty_hemisphere_is_named(fault, words, tmp_path):
    path = save_gifti(tmp_path / "hemi-L.func.gii", VALUES)
    fault(hemisphere(path, "R"))
    with pytest.raises(InputError, match=words):
        open_image(path).read()
