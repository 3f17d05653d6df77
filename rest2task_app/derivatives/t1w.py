"""Write a session's maps once more, in the subject's T1w space."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rest2task_app.arrays import Array
from rest2task_app.bids.anatomy import Anatomy
from rest2task_app.bids.spaces import Space
from rest2task_app.derivatives.predictions import Destination, sd_of
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.warp import Warp

T1W = Space("T1w", "volume")


@dataclass(frozen=True)
class T1wCopies:
    """The way from maps in a standard space to their copies."""

    standard: Destination
    anatomy: Anatomy
    warp: Warp

    @classmethod
    def of(cls, standard: Destination, anatomy: Anatomy) -> "T1wCopies":
        assert isinstance(standard.grid, VolumeGrid)
        return cls(standard, anatomy, Warp.of(anatomy.transform, anatomy.image, standard.grid))

    @property
    def place(self) -> Destination:
        return replace(self.standard, space=T1W, grid=self.warp.target)

    def write(self, contrasts: Sequence[Contrast], maps: Array) -> None:
        """Copy the maps that were written, and their uncertainty, each with its own sidecar."""
        for contrast, values in zip(contrasts, maps, strict=True):
            self._copy(sd_of(contrast), self.standard.read(sd_of(contrast)) + 0 * values)
            self._copy(contrast, values)

    def _copy(self, contrast: Contrast, values: Array) -> None:
        uri = self.standard.outputs.uri
        if about := self.standard.sidecar(contrast):
            about["Sources"] = [*about["Sources"], uri(self.anatomy.transform)]
            about["SpatialReference"] = uri(self.anatomy.image)
            self.place.write_one(contrast, self.warp.carry(values), about)
