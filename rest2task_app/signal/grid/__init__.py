"""Where the columns of a matrix lie: voxels, grayordinates, a surface's vertices or parcels."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from nibabel import cifti2

from rest2task_app.arrays import Arrays
from rest2task_app.signal import cifti
from rest2task_app.signal.grid.base import Grid, GridMismatchError
from rest2task_app.signal.grid.dense import AxisGrid, CiftiGrid, DenseGrid
from rest2task_app.signal.grid.parcels import ParcelGrid, named_parcels, parcels_of_atlas
from rest2task_app.signal.grid.surface import SurfaceGrid
from rest2task_app.signal.grid.volume import VolumeGrid

__all__ = ["AxisGrid", "CiftiGrid", "DenseGrid", "Grid", "ParcelGrid", "SurfaceGrid", "VolumeGrid"]
__all__ += ["GridMismatchError", "named_parcels", "parcels_of_atlas"]


def usual_lattice(grids: Iterable[Grid]) -> Grid:
    """Return the first of the grids with the positions that most of them have."""
    counts, first = Counter[str](), dict[str, Grid]()
    for grid in grids:
        counts[grid.lattice_id] += 1
        first.setdefault(grid.lattice_id, grid)
    return first[counts.most_common(1)[0][0]]


def cifti_grid(axis: cifti2.BrainModelAxis | cifti2.ParcelsAxis) -> CiftiGrid:
    """Make the grid of all grayordinates or parcels of an axis."""
    kind = ParcelGrid if isinstance(axis, cifti2.ParcelsAxis) else DenseGrid
    return kind(np.arange(len(axis)), cifti.xml_of(axis))


def grid_from_arrays(arrays: Arrays) -> Grid:
    """Undo `Grid.to_arrays`."""
    for kind in (DenseGrid, ParcelGrid):
        if kind.kind in arrays:
            return kind(arrays["index"], arrays[kind.kind].tobytes())
    if SurfaceGrid.kind in arrays:
        left, right, is_fsaverage = arrays[SurfaceGrid.kind].tolist()
        return SurfaceGrid(arrays["index"], (left, right), bool(is_fsaverage))
    return VolumeGrid(arrays["index"], tuple(arrays["shape"].tolist()), arrays["affine"])
