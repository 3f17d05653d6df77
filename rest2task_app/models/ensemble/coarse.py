"""A fine volume's views in blocks of about 4 mm, for checks that need no detail."""

from dataclasses import replace

import numpy as np
import scipy
from nibabel.affines import from_matvec

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.ensemble.spatial import LOCAL_MM, SpatialViews
from rest2task_app.models.ensemble.views import Views
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.rest import Rest


class Coarse:
    def __init__(self, fine: SpatialViews, grid: VolumeGrid, sides: Array) -> None:
        """`sides` holds the voxels of a block along each axis."""
        shape = tuple(-(-np.array(grid.shape) // sides))
        places = np.ravel_multi_index(tuple((grid.voxels // sides).T), shape, order="F")
        index, block = np.unique(places, return_inverse=True)
        self._fine = fine
        self._sum = scipy.sparse.csr_array(
            (np.ones(grid.size, np.float32), (block, np.arange(grid.size)))
        )
        self._sizes = self._sum.sum(1)
        affine = grid.affine @ from_matvec(np.diag(sides * 1.0), (sides - 1) / 2)
        basis = {name: self.means(fine.basis[name]) for name in ("networks", "weights")}
        self.views = SpatialViews(VolumeGrid(index, shape, affine), fine.basis | basis)

    @classmethod
    def of(cls, views: Views) -> "Coarse | None":
        """None where the grid is no volume, or is coarse already."""
        grid = views.grid
        if not (isinstance(grid, VolumeGrid) and isinstance(views, SpatialViews)):
            return None
        sides = np.rint(LOCAL_MM / grid.zooms).clip(1).astype(int)
        return cls(views, grid, sides) if sides.max() > 1 else None

    def means(self, values: Array) -> Array:
        """Of each block, from ... x voxels."""
        return np.asarray(np.apply_along_axis(self._sum.dot, -1, values) / self._sizes)

    def features(self, rest: Rest) -> Arrays:
        """Amplitudes are taken before averaging, which lowers them by the noise that it removes."""
        share = self.means(rest.valid.astype(np.float32))
        valid = share >= 0.5
        scale = valid / np.maximum(share, 0.5)
        blocks = replace(rest, series=self.means(rest.series) * scale, valid=valid, levels=None)
        amplitude = self.means(self._fine.amplitude(rest)) * scale
        return {"valid": valid, **self.views.extract_given(blocks, amplitude)}
