"""What a scan shows of itself, before any model: its networks, and tissue that has none."""

from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.signal.evidence import Evidence, network_evidence
from rest2task_app.signal.rest import Rest
from rest2task_app.signal.silence import silent_tissue
from rest2task_app.signal.spots import Spots

CLEAR_NETWORKS = 0.1  # in a scan with less evidence of them, sound tissue is often silent too


@dataclass(frozen=True)
class Inspection:
    """A session's rest, as every method gets it."""

    rest: Rest  # without the silent tissue
    spots: Spots
    evidence: Evidence
    silent: Array  # for each location

    @classmethod
    def of(cls, spots: Spots) -> "Inspection":
        rest, grid = spots.rest, spots.grid
        evidence = network_evidence(spots)
        has_networks = evidence.beyond_noise >= CLEAR_NETWORKS
        silent = silent_tissue(spots) if has_networks else np.zeros(grid.size, bool)
        if silent.any():
            rest = rest.without(silent)
            spots = Spots.of(rest, grid, spots.removed)
        return cls(rest, spots, evidence, silent)
