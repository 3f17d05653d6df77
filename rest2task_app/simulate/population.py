"""Simulated people, whose networks show in both rest and task.

A person's networks are the population's, displaced by a smooth field, under a smooth gain, and
each with an amplitude of its own. Network 0 is a language network in the left hemisphere.
"""

from dataclasses import dataclass

import numpy as np
from nilearn.datasets import load_mni152_brain_mask
from scipy import ndimage

from rest2task_app.arrays import Array
from rest2task_app.signal.grid import VolumeGrid

CONTRASTS = (("emotion", "faces"), ("language", "story"), ("motor", "hand"))
LANGUAGE_MM = np.array([(-48, 22, 10), (-56, -42, 8), (-54, -10, -14), (-42, 4, 46)])
NODE_MM = 13.0
SHIFT_MM = 4.5


@dataclass(frozen=True)
class Person:
    networks: Array  # networks x locations, with their amplitudes and the gain
    activation: Array  # contrasts x locations: what infinitely many task runs would measure


class Population:
    def __init__(self, mm: int = 8, networks: int = 24, seed: int = 0) -> None:
        image = load_mni152_brain_mask(resolution=mm)  # part of nilearn, so nothing is downloaded
        inside = np.asarray(image.dataobj).ravel(order="F") > 0
        self.grid = VolumeGrid(np.flatnonzero(inside), image.shape, image.affine)
        self.seed, rng = seed, np.random.default_rng(seed)
        pairs = self.grid.geometry.points[rng.choice(self.grid.size, (networks, 2))]
        self.nodes = np.concatenate([pairs, pairs * (-1, 1, 1)], 1)
        self.nodes[0] = LANGUAGE_MM
        self.loadings = rng.standard_normal((len(CONTRASTS), networks))
        self.loadings[:, 0] = 0
        self.loadings[1] *= 0.4
        self.loadings[1, 0] = 3
        self.loadings *= 2 / (self.loadings @ self.networks_at(self.grid.geometry.points)).std(
            1, keepdims=True
        )

    def networks_at(self, points: Array) -> Array:
        """The population's networks (networks x points) at any points in mm."""
        return self._draw(self.nodes, points)

    def noise(self, rng: np.random.Generator, count: int, sigma: float) -> Array:
        """Smooth maps of unit SD, count x locations."""
        maps = self.grid.geometry.blur(
            rng.standard_normal((count, self.grid.size), np.float32), sigma
        )
        return np.asarray(maps / maps.std())

    def person(self, rng: np.random.Generator, mirrored: bool = False) -> Person:
        """With `mirrored`, the language network lies in the right hemisphere."""
        nodes = self.nodes.copy()
        nodes[0, :, 0] *= -1 if mirrored else 1
        networks = self._draw(
            nodes, self.grid.geometry.points + SHIFT_MM * self.noise(rng, 3, 14).T
        )
        networks *= rng.lognormal(0, 0.2, (len(nodes), 1)) * np.exp(0.2 * self.noise(rng, 1, 10))
        hidden = 0.6 * self.noise(rng, len(CONTRASTS), 8)  # what rest cannot show
        return Person(networks, self.loadings @ networks + hidden)

    def measure(self, person: Person, rng: np.random.Generator) -> Array:
        """The z maps of one task run."""
        return np.asarray(person.activation + self.noise(rng, len(CONTRASTS), 4))

    def rest(self, person: Person, rng: np.random.Generator, frames: int, tr: float) -> Array:
        """Frames x locations, before motion and physiology are added."""
        courses = slow_series(rng, frames, len(person.networks), tr)
        return np.asarray(courses @ person.networks + 1.2 * self.noise(rng, frames, 3.5))

    @staticmethod
    def _draw(nodes: Array, points: Array) -> Array:
        distances = (((points - centres[:, None]) ** 2).sum(-1) for centres in nodes)
        return np.stack([np.exp(-squared / (2 * NODE_MM**2)).sum(0) for squared in distances])


def slow_series(rng: np.random.Generator, frames: int, count: int, tr: float) -> Array:
    """Draw frames x count of unit SD, about as smooth as the haemodynamic response makes them."""
    series = ndimage.gaussian_filter1d(rng.standard_normal((frames, count)), 2 / tr, axis=0)
    return np.asarray(series / series.std())
