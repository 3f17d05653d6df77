"""Traits of simulated people, and spatial references for their networks."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from rest2task_app.simulate.population import Person, Population
from rest2task_app.simulate.study import save

NETWORKS = ("language", "second", "third")


def write_traits(root: Path, population: Population, people: Mapping[str, Person]) -> None:
    """Write `participants.tsv` into `root/fmriprep`.

    `ability` and `group` follow the strength of the language network, and `unrelated` nothing.
    """
    strength = np.log([person.networks[0].sum() for person in people.values()])
    strength = (strength - strength.mean()) / strength.std()
    noise = np.random.default_rng([population.seed, 1]).standard_normal((3, len(people)))
    liability = strength + 0.4 * noise[1]
    columns = {
        "participant_id": [f"sub-{label}" for label in people],
        "ability": (100 + 14 * (strength + 0.2 * noise[0])).round(1),
        "group": np.where(liability < np.median(liability), "patient", "control"),
        "unrelated": noise[2].round(3),
    }
    pd.DataFrame(columns).to_csv(root / "fmriprep" / "participants.tsv", sep="\t", index=False)


def write_references(root: Path, population: Population) -> tuple[Path, Path]:
    """Write an image of the population's first networks, and the table that names them."""
    image, table = root / "networks.nii.gz", root / "networks.tsv"
    maps = population.networks_at(population.grid.geometry.points)[: len(NETWORKS)]
    save(image, population.grid, maps.astype(np.float32))
    names = pd.DataFrame({"index": range(1, len(NETWORKS) + 1), "network": NETWORKS})
    names.to_csv(table, sep="\t", index=False)
    return image, table
