"""A run and the T1w image, under the template's outlines, as nireports draws a registration."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.processing import resample_to_output

from rest2task_app.arrays import Array
from rest2task_app.bids.spaces import Space
from rest2task_app.errors import InputError
from rest2task_app.reports.anatomy import background
from rest2task_app.reports.painting import data_uri
from rest2task_app.signal.images import first_volume
from rest2task_app.study.plan import Plan

VOXEL_MM = 2.0
CUTS = 3
VIEWS = {"z": "axial", "y": "coronal"}
BRAIN, WHITE_MATTER = 0.3, 0.84  # of the template's bright end
RIBBON = (0, 2, 3, 41, 42)  # FreeSurfer's labels, by which nireports draws two outlines
UNIQUE_IDS = r"-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|<metadata>.*?</metadata>"


@dataclass(frozen=True)
class Registration:
    run: str
    beside: str  # what is drawn with it
    rows: dict[str, str]  # by title, an image as a data URI
    through_lesion: bool


def registration_figure(plan: Plan, space: Space) -> Registration | None:
    """Draw a volume's first frame, if there is anatomy or a lesion to ask for it."""
    if space.kind != "volume" or not (plan.head.anatomy or plan.head.lesions):
        return None
    if (template := background(space)) is None:
        return None
    from nireports.reportlets.utils import cuts_from_bbox

    template = resample_to_output(template, VOXEL_MM, order=1)
    outlines = _outlines(template)
    cuts = cuts_from_bbox(outlines, CUTS)
    if (centre := _lesion_centre(plan)) is not None:
        for axis, mm in zip("xyz", centre, strict=True):
            cuts[axis][np.abs(np.array(cuts[axis]) - mm).argmin()] = mm
    beside, image = "the template", template
    if normalised := plan.head.anatomy and plan.head.anatomy.in_template(space):
        with suppress(InputError):
            beside, image = "the T1w image", first_volume(normalised)
    rows = {
        f"{name}, {view}": svg
        for name, shown in (("the run", first_volume(plan.run)), (beside, image))
        for view, svg in zip(VIEWS.values(), _draw(shown, outlines, cuts), strict=True)
    }
    return Registration(plan.run.name, beside, rows, centre is not None)


def _outlines(template: nib.Nifti1Image) -> nib.Nifti1Image:
    """Label the brain and its white matter by brightness."""
    tissue = template.get_fdata()
    tissue = tissue / np.percentile(tissue[tissue > 0], 99)
    labels = np.select([tissue > WHITE_MATTER, tissue > BRAIN], RIBBON[1:3])
    labels[len(labels) // 2 :] += 39 * (labels[len(labels) // 2 :] > 0)  # the right hemisphere's
    return nib.Nifti1Image(labels.astype(np.uint8), template.affine)


def _lesion_centre(plan: Plan) -> Array | None:
    """Find the middle of the first lesion, in the template's mm."""
    grid, head = plan.maps[0].source.grid, plan.head
    for lesion in head.lesions:
        origins = head.frame.origins(grid)[lesion.inside | lesion.masked]
        if (origins >= 0).any():
            return np.asarray(grid.points[origins[origins >= 0]].mean(0))
    return None


@contextmanager
def _no_window() -> Iterator[None]:
    """nireports draws through pyplot. A notebook gets its own backend back afterwards."""
    import matplotlib
    from matplotlib import pyplot

    before = matplotlib.get_backend(auto_select=False)
    pyplot.switch_backend("agg")
    try:
        with matplotlib.rc_context({"svg.hashsalt": "rest2task"}):
            yield
    finally:
        with suppress(ImportError):  # one that needs a display, on a node without
            pyplot.switch_backend(before or "agg")


def _draw(
    image: nib.Nifti1Image, outlines: nib.Nifti1Image, cuts: dict[str, list[float]]
) -> list[str]:
    from nireports.reportlets.mosaic import plot_registration  # it loads nilearn.plotting

    values = image.get_fdata()
    limits = {"vmin": 0, "vmax": np.percentile(values[values >= values.mean()], 99.5), "dim": 0}
    order: Any = tuple(VIEWS)
    with _no_window():
        figures = plot_registration(
            image, "registration", limits, order, cuts, contour=outlines, compress=False
        )
    texts = (
        re.sub(UNIQUE_IDS, "", figure.to_str().decode(), flags=re.DOTALL) for figure in figures
    )
    return [data_uri(text.encode(), "svg+xml") for text in texts]
