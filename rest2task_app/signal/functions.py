"""The functions that can be mapped with no training: published coordinates, or a user's own."""

import tomllib
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import read_text
from rest2task_app.signal.places import on_both_sides

Millimetres = Annotated[float, Field(ge=-120, le=120, strict=True)]


class Function(BaseModel):
    """A name, and the places from which its network is grown."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9]{1,40}$")]
    seeds: Annotated[tuple[tuple[Millimetres, Millimetres, Millimetres], ...], Field(min_length=1)]
    source: str = ""

    @property
    def centres(self) -> Array:
        """The seeds and their mirror images, as n x 3 in MNI mm."""
        return np.unique(on_both_sides(np.array(self.seeds)), axis=0)


FRONTAL_LANGUAGE = ((-52, 18, 20), (-50, 26, -2), (-48, -2, 52))
TEMPORAL_LANGUAGE = ((-54, -42, 2), (-54, -6, -14), (-54, 10, -16))
MEDIAL_LANGUAGE = (-8, 54, 36)  # too near the midline to count in a laterality index
MOTOR_SOURCE = "Buckner et al. 2011, doi:10.1152/jn.00339.2011"

LANGUAGE = Function(
    name="language",
    seeds=(*FRONTAL_LANGUAGE, *TEMPORAL_LANGUAGE, MEDIAL_LANGUAGE),
    source="Peaks of the LanA atlas; Lipkin et al. 2022, doi:10.1038/s41597-022-01645-3",
)
BUILT_IN = (
    LANGUAGE,
    Function(name="hand", seeds=((-41, -20, 62),), source=MOTOR_SOURCE),
    Function(name="foot", seeds=((-6, -26, 76),), source=MOTOR_SOURCE),
    Function(name="tongue", seeds=((-55, -4, 26),), source=MOTOR_SOURCE),
    Function(
        name="vision",
        seeds=((-8, -81, 7), (-18, -68, 5), (-26, -90, 3)),
        source="Power et al. 2011, doi:10.1016/j.neuron.2011.09.006",
    ),
)


def chosen_functions(choices: tuple[str | Path, ...]) -> tuple[Function, ...]:
    """Look up each name of `--function`, and read each file. No choice means all that are built in."""
    by_name = {function.name: function for function in BUILT_IN}
    chosen = []
    for choice in choices or by_name:
        function = _read(choice) if isinstance(choice, Path) else by_name[choice]
        if by_name.setdefault(function.name.lower(), function) != function:
            raise InputError(
                f"{choice}: another function is named {function.name}. Rename this one."
            )
        chosen.append(function)
    return tuple(dict.fromkeys(chosen))


def _read(path: Path) -> Function:
    try:
        return Function.model_validate(tomllib.loads(read_text(path)))
    except ValidationError as error:
        first = error.errors()[0]
        finding = f"{first['loc'][0]}: {first['msg']}"
    except tomllib.TOMLDecodeError as error:
        finding = f"it is not TOML: {error}"
    raise InputError(
        f"{path} does not define a function ({finding}). It needs a name of letters and digits, and "
        'seeds in MNI mm, such as name = "hearing" and seeds = [[-46, -22, 8]].'
    )
