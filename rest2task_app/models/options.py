"""A method's options: typed, checked, and the same from a preset, a config file or a model card."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """They are hashable, so a sequence among them is a tuple."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge tables of options.

    Later values replace earlier ones, in nested tables too.
    """
    result: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            both = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
            result[name] = merged(result[name], value) if both else value
    return result
