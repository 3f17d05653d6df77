"""Every kind of grid is drawn, with left on the side that says so."""

import shutil

import nibabel as nib
import numpy as np
import pytest
from matplotlib import colormaps
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from rest2task_app.bids.spaces import Space
from rest2task_app.reports.anatomy import background, spherical_surface
from rest2task_app.reports.layout import Layout
from rest2task_app.reports.painting import Scale, picture
from rest2task_app.reports.participant import participant_report
from rest2task_app.signal.grid import cifti_grid
from rest2task_app.signal.images import open_image
from tests.reports import samples
from tests.reports.samples import LEFT_FRONT, RAS, RIGHT_BACK, Page, blob, person, red, striped
from tests.support import SHARED, needs_shared

TURNED = nib.affines.from_matvec(Rotation.from_euler("xz", [10, 15], degrees=True).as_matrix())
AFFINES = {
    "RAS": RAS,
    "LAS": np.diag([-1, 1, 1, 1]) @ RAS,
    "PIR": (np.diag([1, -1, -1, 1]) @ RAS)[:, [1, 2, 0, 3]],
    "oblique": TURNED @ RAS,
}


def centre(mask):
    """As shares of the height and the width, from the top left."""
    return (np.argwhere(mask).mean(0) + 0.5) / mask.shape


def shown(layout):
    indices = [sheet.index for sheet in layout.sheets] + ([layout.box.index] if layout.box else [])
    return set(np.concatenate([index.ravel() for index in indices]).tolist()) - {-1}


@pytest.mark.parametrize("orientation", AFFINES)
def test_a_left_frontal_blob_is_drawn_at_the_top_beside_the_l(orientation):
    grid = samples.volume(AFFINES[orientation])
    page = Page(participant_report(person(grid, blob(grid, LEFT_FRONT))))
    caption, pixels = max(page.pictures("Prediction").items(), key=lambda item: red(item[1]).sum())
    down, across = centre(red(pixels))
    assert page.ends(caption) == ("L", "R")
    assert across < 0.3 and down < 0.42
    assert abs(int(caption.removeprefix("z = ").replace("\N{MINUS SIGN}", "-")) - 8) <= 8


@pytest.mark.parametrize("orientation", AFFINES)
def test_each_cell_of_the_box_shows_the_voxel_that_lies_there(orientation):
    grid = samples.volume(AFFINES[orientation])
    box = Layout.of(grid, samples.space_of(grid)).box
    cells = np.argwhere(box.index >= 0)
    offsets = box.origin + box.step * cells - grid.geometry.points[box.index[tuple(cells.T)]]
    assert np.linalg.norm(offsets, axis=1).max() <= 4 * 3**0.5
    assert np.abs(offsets.mean(0)).max() < 0.1
    assert len(np.unique(box.index)) == grid.size + 1


@pytest.mark.parametrize(("side", "x"), [("Left", -160), ("Right", 160)])
def test_a_frontal_blob_on_the_cortex_is_on_its_own_hemisphere_beside_the_a(side, x):
    grid = samples.grayordinates()
    page = Page(participant_report(person(grid, blob(grid, (x, 43, 0)))))
    found = {
        c: red(pixels) for c, pixels in page.pictures("Prediction").items() if red(pixels).any()
    }
    assert list(found) == [caption := f"{side}, lateral"]
    assert page.ends(caption)[int(centre(found[caption])[1] > 0.5)] == "A"


def test_parcels_are_painted_on_their_vertices_and_voxels():
    grid = samples.parcels()
    page = Page(participant_report(person(grid, np.array([0, 0, 0, 5.0, 4.9]))))
    found = {
        c: red(pixels) for c, pixels in page.pictures("Prediction").items() if red(pixels).any()
    }
    assert {c for c in found if not c.startswith("z")} == {"Right, lateral", "Right, medial"}
    assert any(caption.startswith("z") for caption in found)
    for caption in ("Right, lateral", "Right, medial"):
        assert page.ends(caption)[int(centre(found[caption])[1] > 0.5)] == "P"
    assert [row[:3] for row in page.rows if row[0] in ("Left", "Right")] == [
        ["Right", "RB", "5.00"],
        ["Left", "deep", "4.90"],
    ]


def test_a_gap_is_striped_in_the_persons_maps_and_not_in_the_groups():
    grid = samples.volume()
    values = np.where(blob(grid, RIGHT_BACK) > 2, np.nan, blob(grid, LEFT_FRONT))
    page = Page(participant_report(person(grid, values)))
    for title in ("Prediction", "Difference", "Uncertainty (SD)", "Coverage"):
        down, across = centre(sum(map(striped, page.pictures(title).values())) > 0)
        assert across > 0.6 and down > 0.6
    assert not any(striped(pixels).any() for pixels in page.pictures("Group map").values())
    assert f"{np.isnan(values).sum()} of {grid.size:,} locations have no usable signal" in page.text


def test_the_coverage_shows_a_gap_of_one_voxel_at_the_very_top():
    grid = samples.volume()
    values = blob(grid, LEFT_FRONT)
    values[grid.geometry.points[:, 2].argmax()] = np.nan
    pictures = Page(participant_report(person(grid, values))).pictures("Coverage")
    assert any(striped(pixels).any() for pixels in pictures.values())


def test_an_unknown_mesh_is_drawn_as_tiles_of_each_side():
    grid = cifti_grid(samples.cortex_axis(50, np.arange(45)))
    layout = Layout.of(grid, samples.space_of(grid))
    assert [sheet.caption for sheet in layout.sheets] == ["Left", "Right"]
    assert set(layout.sheets[0].index.ravel()) == {-1, *range(45)}
    page = Page(participant_report(person(grid, np.arange(90.0))))
    assert ["Right", "cortex right, vertex 44", "89.0"] in [row[:3] for row in page.rows]


def test_a_subsampled_cortex_has_no_holes_and_a_masked_one_keeps_them():
    used = np.flatnonzero(samples.sphere(samples.MESH)[:, 0] < 60)
    thinned = cifti_grid(
        samples.cortex_axis(32492, np.flatnonzero(samples.sphere(32492)[:, 0] < 60)[::10])
    )
    masked = cifti_grid(samples.cortex_axis()).subset(np.arange(2 * len(used)) % 2 == 0)
    for grid, low, high in ((thinned, 0, 0.01), (masked, 0.4, 0.6)):
        sheet = Layout.of(grid, samples.space_of(grid)).sheets[0]
        assert low <= (sheet.index[sheet.shade > 0] < 0).mean() <= high


def test_only_adult_mni_spaces_get_the_bundled_anatomy(templates):
    assert background(Space("MNI152NLin6Asym", "volume")) is not None
    assert background(Space("MNIInfant", "volume", "2")) is None
    assert not templates.exists()


def test_a_cached_template_is_used_and_a_placeholder_is_not(templates):
    space, folder = Space("MNIInfant", "volume", "2"), templates / "tpl-MNIInfant" / "cohort-2"
    folder.mkdir(parents=True)
    (folder / "tpl-MNIInfant_cohort-2_res-1_T1w.nii.gz").touch()
    (folder / "tpl-MNIInfant_cohort-2_res-0_T1w.nii.gz").symlink_to("never-fetched")
    assert background(space) is None
    tissue = np.ones((17, 17, 17), np.float32)
    tissue[8:] = 0.3
    nib.Nifti1Image(tissue, RAS).to_filename(folder / "tpl-MNIInfant_cohort-2_res-2_T1w.nii.gz")
    shade = Layout.of(samples.volume(), space).box.panel(2, 30).shade
    assert shade[35, 15] > shade[35, -15] > 0
    assert background(Space("MNIInfant", "volume", "3")) is None


def test_the_palettes_are_matplotlibs():
    for kind, name in {"signed": "RdBu_r", "difference": "PuOr_r", "spread": "BuPu"}.items():
        expected = colormaps[name](np.linspace(0, 1, 63), bytes=True)[:, :3]
        assert np.abs(np.array(Scale(kind, 0, 1).palette) - expected).max() <= 3


def test_the_spheres_triangles_are_those_of_its_hull():
    hull = ConvexHull(samples.sphere(samples.MESH)).simplices
    faces = spherical_surface("L", samples.MESH)[1]
    assert sorted(np.sort(faces).tolist()) == sorted(np.sort(hull).tolist())


def test_a_map_without_spread_or_values_still_has_a_scale():
    panel = Layout.of(grid := samples.volume(), samples.space_of(grid)).overview()[3]
    for value in (0, 2, np.nan):
        values = np.full(grid.size, float(value))
        scale = Scale.of("spread", values)
        assert scale.low < scale.high
        ((_, image),) = picture("Map", values, scale, [panel]).panels
        assert striped(samples.pixels_of(image)).any() == np.isnan(value)


@needs_shared
@pytest.mark.parametrize("cached", [False, True])
def test_real_cortex_has_its_front_and_top_where_the_labels_say(templates, cached):
    real, folder = SHARED / "real" / "templates", templates / "tpl-fsLR"
    folder.mkdir(parents=True)
    for side in "LR" * cached:
        name = f"tpl-fsLR_den-32k_hemi-{side}_inflated.surf.gii"
        shutil.copyfile(real / f"S1200.{side}.inflated_MSMAll.32k_fs_LR.surf.gii", folder / name)
    grid = open_image(real / "ones_91k.dscalar.nii").grid
    layout = Layout.of(grid, Space("fsLR", grid.kind))
    assert ("sphere" in layout.note) != cached
    depth = {}
    for sheet in layout.sheets:
        surface = real / f"S1200.{sheet.caption[0]}.midthickness_MSMAll.32k_fs_LR.surf.gii"
        rows, columns = np.nonzero(sheet.index >= 0)
        x, y, z = (
            nib.load(surface).agg_data("pointset")[grid.axis.vertex[sheet.index[rows, columns]]].T
        )
        assert (
            grid.side[sheet.index[rows, columns]] == (-1 if "Left" in sheet.caption else 1)
        ).all()
        assert np.corrcoef(columns, y)[0, 1] * (1 if sheet.ends[1] == "A" else -1) > 0.85
        assert np.corrcoef(rows, z)[0, 1] < -0.8
        depth[sheet.caption] = np.abs(x).mean()
    assert depth["Left, lateral"] > depth["Left, medial"] + 15
    assert depth["Right, lateral"] > depth["Right, medial"] + 15


@needs_shared
def test_a_real_cerebellum_without_cortex_is_drawn_in_slices():
    grid = open_image(next((SHARED / "real" / "mdtb24").glob("sub-*/func/*.dscalar.nii"))).grid
    layout = Layout.of(grid, Space("MNISymC3", grid.kind))
    assert not layout.sheets and len(layout.overview()) == 8
    assert shown(layout) == set(range(grid.size))
