"""One set of maps in memory, for the Python API."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime.pool import Pool, attempt
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.matrices import Matrix, as_array, as_image, mask_of
from rest2task_app.study.inputs import Exclusion
from rest2task_app.study.map_matrix import averaged, common_grid
from rest2task_app.study.map_sets import MapSet


@dataclass(frozen=True)
class Maps:
    """The maps of a study as one array, with who and what each row is.

    Attributes
    ----------
    name
        The kind of map: `measured`, `tailored`, `seeded` or a method.
    participants
        Labels such as `sub-01`.
    contrasts
        Names such as `language/story`.
    data
        Participants x contrasts x locations, float32.
    fits
        The model or fold that predicted each participant. Out-of-fold maps differ by fold, so give
        each fold a regressor.
    excluded
        Who was left out: `participant_id`, `session_id` and `reason`.
    """

    name: str
    participants: list[str] = field(repr=False)
    contrasts: list[str]
    data: Array = field(repr=False)
    fits: list[str] = field(repr=False)
    excluded: pd.DataFrame = field(repr=False)
    grid: Grid = field(repr=False)

    @property
    def mask(self) -> Any:
        """An image of the locations. A volume's come in the order of nilearn's maskers."""
        return mask_of(self.grid)

    def image(self, values: Any) -> Any:
        """Put rows x locations, such as one contrast of `data`, into an image with a map for each row."""
        rows = np.atleast_2d(values)
        if rows.shape[1:] != (self.grid.size,):
            raise InputError(
                f"values has the shape {rows.shape}, and rows of {self.grid.size} locations are needed."
            )
        names = [str(number + 1) for number in range(len(rows))]
        return as_image(Matrix.of_array(rows, self.grid).values, self.grid, names)


def read_array(
    pool: Pool, map_set: MapSet, excluded: Sequence[Exclusion], least_share: float
) -> Maps:
    """Read the subjects who have every contrast, at the locations that a share of them have."""
    grid, subjects, excluded = common_grid(pool, [map_set]), map_set.subjects, list(excluded)
    data = np.full((len(subjects), len(map_set.contrasts), grid.size), np.nan, np.float32)
    read, refused = partial(attempt, partial(averaged, grid=grid)), {}
    files = [maps.files for maps in subjects]
    for at, result in enumerate(pool.map(read, files, "Reading maps", 0, data[0].nbytes)):
        if isinstance(result, InputError):
            refused[at] = str(result)
        else:
            data[at] = result

    counts = np.array([np.isfinite(maps).sum(1) for maps in data])
    usual = [np.median(column[column > 0]) if column.any() else 1 for column in counts.T]
    for at, row in np.argwhere(2 * counts < usual).tolist():
        finding = "covers less than half of the usual" if counts[at, row] else "is absent"
        refused.setdefault(at, f"the {map_set.name} map of {map_set.contrasts[row]} {finding}.")
    excluded += [Exclusion(subjects[at].subject, None, reason) for at, reason in refused.items()]
    if not (kept := [at for at in range(len(subjects)) if at not in refused]):
        raise InputError(f"Nobody has all contrasts, so choose fewer. For one, {excluded[-1]}")

    present = np.zeros(data.shape[1:], int)
    for at in kept:
        present += np.isfinite(data[at])
    shared = present.min(0) >= max(least_share * len(kept), 1)
    if not shared.any():
        raise InputError("No location has a value in so many people. Lower least_share.")
    grid = grid.subset(shared)
    array = np.empty((len(kept), data.shape[1], grid.size), np.float32)
    for place, at in enumerate(kept):
        array[place] = as_array(data[at][:, shared], grid, grid.size)
    reasons = [(f"sub-{e.subject}", e.session and f"ses-{e.session}", e.reason) for e in excluded]
    return Maps(
        name=map_set.name,
        participants=[f"sub-{subjects[at].subject}" for at in kept],
        contrasts=list(map(str, map_set.contrasts)),
        data=array,
        fits=[subjects[at].fit for at in kept],
        excluded=pd.DataFrame(reasons, columns=["participant_id", "session_id", "reason"]),
        grid=grid,
    )
