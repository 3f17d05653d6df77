"""How the locations of a grid are drawn: on the cortex, in slices, or failing both as tiles."""

from dataclasses import dataclass, replace

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.spaces import Space
from rest2task_app.reports import anatomy
from rest2task_app.reports.panels import (
    LESION,
    MASKED,
    NONE,
    Panel,
    spacing,
    spread,
    surface_panel,
    tile_panel,
)
from rest2task_app.reports.slices import Box
from rest2task_app.signal.grid import AxisGrid, Grid, SurfaceGrid, VolumeGrid
from rest2task_app.signal.mesh import place_vertices
from rest2task_app.study.head import Head

CORTEX = {"Left": "CIFTI_STRUCTURE_CORTEX_LEFT", "Right": "CIFTI_STRUCTURE_CORTEX_RIGHT"}
VOXELS = "voxels"
SIDES = {-1: "Left", 1: "Right", 0: "Midline"}
SLICE_NOTE = "Slices show the left of the brain (L) on the left; coordinates are in mm."
OWN_NOTE = (
    "Slices are the person's own T1w image, with the left of the brain (L) on the left, and its "
    "coordinates in mm."
)
SURFACE_NOTE = "On the cortex, A is the front and P the back."
SPHERE_NOTE = (
    "Each hemisphere is drawn as a sphere, since no anatomical surface was found in "
    "TemplateFlow's folder."
)
TILE_NOTE = "Locations whose place is not known are drawn as tiles, in the order of the file."


@dataclass(frozen=True)
class Layout:
    size: int  # of the grid
    sheets: list[Panel]  # cortex and tiles
    box: Box | None
    note: str  # how to read the pictures

    @classmethod
    def of(cls, grid: Grid, space: Space) -> "Layout":
        if isinstance(grid, AxisGrid):
            return _axis_layout(grid, space)
        assert isinstance(grid, VolumeGrid)
        box = Box.of(_voxel_columns(grid), grid.affine, anatomy.background(space))
        return cls(grid.size, [], box, SLICE_NOTE)

    @classmethod
    def of_head(cls, head: Head, space: Space) -> "Layout":
        """Draw the locations of a head's frame, with its lesions. `space` is that of the maps."""
        grid, shapes = head.frame.grid, [lesion.shape for lesion in head.lesions if lesion.shape]
        if not isinstance(grid, VolumeGrid):
            return cls.of(grid, space)
        image = head.t1w if head.anatomy else anatomy.background(space)
        box = Box.of(_voxel_columns(grid), grid.affine, image, shapes, is_own=bool(head.anatomy))
        return cls(grid.size, [], box, OWN_NOTE if head.anatomy else SLICE_NOTE)

    def marking(self, masked: Array) -> "Layout":
        """Show the locations that lesion masks took out. They are outlined unless the lesions are drawn."""
        if not masked.any():
            return self
        marked, box = np.append(masked, False).astype(np.uint8), self.box
        sheets = [replace(sheet, lesion=LESION * marked[sheet.index]) for sheet in self.sheets]
        if box and box.lesion is None:
            box = replace(box, lesion=LESION * marked[box.index])
        elif box and box.lesion is not None:
            box = replace(box, lesion=np.maximum(box.lesion, MASKED * marked[box.index]))
        return replace(self, sheets=sheets, box=box)

    def showing(self, origins: Array, size: int) -> "Layout":
        """Draw another grid of voxels on the same box. `origins` has its location for each of ours."""
        if self.sheets or not self.box:
            return self
        index = np.append(origins, NONE)[self.box.index]
        return replace(self, size=size, box=replace(self.box, index=index))

    def overview(self, chosen: Array | None = None) -> list[Panel]:
        """The whole brain, with slices that pass through the chosen locations if there are any."""
        if self.box is None:
            return self.sheets
        count, everywhere = 4 if self.sheets else 8, np.ones(self.size, bool)
        slices = [] if chosen is None else self.box.axial(count, chosen)
        return self.sheets + (slices or self.box.axial(count, everywhere))

    def around(self, location: int) -> list[Panel]:
        return (self.box.through(location) if self.box else []) or self.sheets


def _columns(grid: Grid) -> Array:
    """The location of each position of a file, and then `NONE`, which `NONE` picks."""
    columns = np.full(grid.positions + 1, NONE)
    columns[grid.index] = np.arange(grid.size)
    return columns


def _voxel_columns(grid: VolumeGrid) -> Array:
    return _columns(grid)[:-1].reshape(grid.shape, order="F")


def _members(grid: AxisGrid) -> dict[str, tuple[Array, Array]]:
    """Each surface's vertices, and the voxels, with the file's position for each."""
    axis, positions = grid.axis, np.arange(grid.positions)
    if grid.kind == "parcels":
        axis, positions = grid.whole().members
    parts = {name: (axis.vertex, axis.name == name) for name in axis.nvertices}
    parts[VOXELS] = axis.voxel, axis.vertex < 0
    return {
        name: (p[inside], positions[inside]) for name, (p, inside) in parts.items() if inside.any()
    }


def _volume(voxels: Array, positions: Array, shape: tuple[int, ...]) -> Array:
    """Put each voxel's position in a volume. Only subsampled voxels need the slow search of `spread`."""
    if spacing(voxels) > 1.5:
        return spread(voxels, positions, np.indices(shape).reshape(3, -1).T, 1).reshape(shape)
    volume = np.full(shape, NONE)
    volume[tuple(voxels.T)] = positions
    return volume


def _axis_layout(grid: AxisGrid, space: Space) -> Layout:
    members, columns = _members(grid), _columns(grid)
    views: dict[bool, list[Panel]] = {True: [], False: []}
    surface: tuple[Array, Array] | None
    box, notes, placed = None, [], np.zeros(grid.size + 1, bool)
    for side, name in CORTEX.items():
        if name not in members:
            continue
        (vertices, positions), count = members[name], grid.axis.nvertices[name]
        if isinstance(grid, SurfaceGrid) and grid.is_fsaverage:
            surface = anatomy.fsaverage_surface(side[0], count)
        else:
            surface = anatomy.cached_surface(space, side[0], count)
        if surface is None and place_vertices(vertices, count) is not None:
            surface = anatomy.spherical_surface(side[0], count)
            notes.append(SPHERE_NOTE)
        if surface is not None:
            points = surface[0]
            index = columns[spread(points[vertices], positions, points, spacing(points))]
            for lateral, panels in views.items():
                panels.append(surface_panel(*surface, index, side, lateral))
            placed[columns[positions]] = True
            notes.append(SURFACE_NOTE)
    if VOXELS in members and (columns[members[VOXELS][1]] != NONE).any():
        (voxels, positions), shape = members[VOXELS], grid.axis.volume_shape
        box = Box.of(
            columns[_volume(voxels, positions, shape)], grid.axis.affine, anatomy.background(space)
        )
        placed[columns[positions]] = True
        notes.append(SLICE_NOTE)
    tiles = []
    for sign, name in SIDES.items():
        locations = np.flatnonzero(~placed[:-1] & (grid.side == sign))
        if locations.size:
            tiles.append(tile_panel(locations, name if sign else "No side"))
    if tiles:
        notes.append(TILE_NOTE)
    note = " ".join(dict.fromkeys(notes))
    return Layout(grid.size, views[True] + views[False] + tiles, box, note)
