"""Keep large features as 16-bit whole numbers, which numpy reads ten times faster than float16."""

import numpy as np

from rest2task_app.arrays import Array, Arrays

LARGEST = np.iinfo(np.int16).max


def packed(name: str, values: Array) -> Arrays:
    """Round finite values to multiples of one step, and return the multiples and the step."""
    step = np.float32(np.abs(values).max() / LARGEST or 1)
    return {name: np.rint(values / step).astype(np.int16), f"{name} step": np.array(step)}


def unpacked(name: str, features: Arrays) -> Array:
    """Undo `packed`, in float32."""
    return np.asarray(features[name] * features[f"{name} step"])
