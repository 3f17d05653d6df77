"""The samples from which one network learns."""

from collections.abc import Sequence

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.examples import Example
from rest2task_app.models.volume.inputs import Inputs


class MapSamples:
    """Each input of those who have one of the contrasts, with `(their maps - origin) / unit`."""

    def __init__(
        self,
        examples: Sequence[Example],
        inputs: Inputs,
        contrasts: list[int],
        origin: Array,
        unit: Array,
    ) -> None:
        self.examples = [e for e in examples if np.isfinite(e.runs()[:, contrasts]).any()]
        self.inputs, self.contrasts = inputs, contrasts
        self.origin, self.unit = origin[contrasts], unit[contrasts]
        names = [example.subject or example.group for example in self.examples]
        self.subjects = np.unique(names, return_inverse=True)[1]
        self.starts = np.cumsum([0, *map(inputs.count, self.examples)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, index: int) -> Arrays:
        at = int(np.searchsorted(self.starts, index, "right")) - 1
        example = self.examples[at]
        return {
            "input": self.inputs.read(example, int(index - self.starts[at]), self.contrasts),
            "target": (example.target().mean[self.contrasts] - self.origin) / self.unit,
            "subject": np.array(self.subjects[at]),
        }
