"""A simulated scanner, with a person in it who does the tasks that the loop asks for."""

import shlex
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from threadpoolctl import threadpool_limits

from rest2task_app.adaptive.config import read_experiment
from rest2task_app.adaptive.live.motion import head_centre, sample, to_matrix, to_spline
from rest2task_app.adaptive.live.preparation import Paths, Preparation, prepare
from rest2task_app.adaptive.live.protocol import read_message, shown_file, task_file
from rest2task_app.adaptive.live.volumes import Volume
from rest2task_app.adaptive.search.glm import responses
from rest2task_app.adaptive.simulation.people import head_motion, scanner_noise, true_contrasts
from rest2task_app.adaptive.simulation.phantom import Phantom, simulated_nifti
from rest2task_app.arrays import Array
from rest2task_app.bids.adaptive import RunFiles
from rest2task_app.errors import UsageError
from rest2task_app.runtime.atomic import write_bytes, write_json

# In percent of the signal.
COMMON = 1.0  # every network's response to every task
EFFECT = 0.4  # the SD of the tasks' contrasts
NETWORK_NOISE = 0.15
VOXEL_NOISE = 1.0
FAULTS = ("missing", "late", "duplicate", "slow", "cut", "jolt")
JOLT = np.array([1.5, -1.0, 2.0, 0.03, 0.0, -0.02])
POLL = 0.02


@dataclass(frozen=True)
class Rehearsal:
    output_dir: Path
    experiment: Path
    participant_label: str = "01"
    phantom: bool = False
    speed: float = 1.0
    faults: bool = False
    random_seed: int = 0


class Person:
    def __init__(self, prepared: Preparation, rng: np.random.Generator) -> None:
        experiment, self._prepared, self._rng = prepared.experiment, prepared, rng
        frames = experiment.timing.volumes(experiment.timing.blocks)
        self.contrasts = EFFECT * true_contrasts(experiment.space.build(), rng)
        self.motion = head_motion(frames, rng)
        self._noise = NETWORK_NOISE * scanner_noise(frames, len(experiment.networks.maps), rng)
        self._centre = head_centre(prepared.reference)

    def volume(self, number: int, tasks: list[int]) -> Array:
        """The image of a volume, given the tasks so far."""
        reference, layout = self._prepared.reference, self._prepared.layout
        timing, networks = self._prepared.experiment.timing, self._prepared.experiment.networks
        shapes = responses(timing.middle(np.array([number])), timing.events(len(tasks)).blocks)[0]
        evoked = (networks.weights == 1) * (shapes @ self.contrasts[tasks])
        change = np.zeros(layout.grid.positions)
        change[layout.grid.index] = (
            COMMON * shapes.sum() + evoked + self._noise[number - 1]
        ) @ layout.members
        still = reference.values * (1 + change.reshape(reference.values.shape, order="F") / 100)
        moved = to_matrix(self.motion[number - 1], self._centre) @ reference.affine
        at = apply_affine(np.linalg.inv(moved) @ reference.affine, reference.grid.voxels)
        values = sample(to_spline(Volume(still, reference.affine)), at).reshape(
            still.shape, order="F"
        )
        noise = self._rng.normal(0, VOXEL_NOISE / 100 * np.percentile(still, 90), still.shape)
        return np.asarray(np.abs(values + noise), np.float32)


class Export:
    """Writes volumes in place, as scanners do, and with the faults that they have."""

    def __init__(self, folder: Path, first_number: int, faults: dict[int, str]) -> None:
        self._folder, self._first, self._faults = folder, first_number, faults
        self._owed: dict[Path, bytes] = {}

    def send(self, number: int, content: bytes) -> None:
        path, fault = (
            self._folder / f"vol_{number + self._first - 1:05d}.nii",
            self._faults.get(number),
        )
        if fault not in ("missing", "late"):
            path.write_bytes(content[: len(content) // 2] if fault in ("slow", "cut") else content)
        for earlier, whole in self._owed.items():
            earlier.write_bytes(whole)
        later = {"late": path, "slow": path, "duplicate": path.with_name(f"copy_{path.name}")}
        self._owed = {later[fault]: content} if fault in later else {}


class Scanner:
    def __init__(self, prepared: Preparation, request: Rehearsal, live: Path) -> None:
        self._prepared, self._timing = prepared, prepared.experiment.timing
        self._live, self._speed = live, request.speed
        self.person = Person(prepared, np.random.default_rng(request.random_seed))
        count = len(FAULTS) * request.faults
        numbers = np.linspace(0.1, 0.6, count) * len(self.person.motion) + 1
        self.faults = dict(zip(numbers.astype(int).tolist(), FAULTS, strict=False))
        for number in (n for n, fault in self.faults.items() if fault == "jolt"):
            self.person.motion[number - 1 : number + 2] += np.outer([1, -1, 1], JOLT)

    def scan(self, folder: Path) -> None:
        timing, names = self._timing, self._prepared.experiment.space.build().names
        export = Export(folder, self._prepared.experiment.scan.first_number, self.faults)
        tasks: list[int] = []
        self._await(1)
        due = time.monotonic()
        for number in range(1, timing.volumes(timing.blocks) + 1):
            block, end = len(tasks) + 1, number * timing.tr
            if self._speed > 1 and end > timing.start(block) - timing.lead:
                self._await(block)
            if end > timing.start(block):
                if (task := self._task(block)) is not None:
                    write_json(shown_file(self._live, block), {"task": task})
                    tasks.append(names.index(task))
                elif number > timing.volumes(len(tasks)):
                    return
            values = self.person.volume(number, tasks)
            due = max(due + timing.tr / self._speed, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
            export.send(number, simulated_nifti(values, self._prepared.reference.affine))

    def _await(self, block: int) -> None:
        while not task_file(self._live, block).exists():
            time.sleep(POLL)

    def _task(self, block: int) -> str | None:
        """As a client finds it: in the block's own file, or else in the latest plan."""
        files = (read_message(task_file(self._live, at)) for at in range(block, 0, -1))
        latest = next(filter(None, files))
        plan = {entry["block"]: entry["task"] for entry in (latest, *latest["fallback"])}
        return plan.get(block)


def rehearse(request: Rehearsal) -> None:
    """Export simulated volumes that respond to the tasks which the loop publishes."""
    root, paths = request.output_dir, Paths(request.experiment, request.participant_label)
    export, results = root / "export", root / "results"
    if (root.exists() and not root.is_dir()) or any(export.glob("*")) or results.exists():
        raise UsageError(
            f"{root} is a file, or holds an earlier rehearsal. Choose a new OUTPUT_DIR."
        )
    if request.phantom:
        paths = _with_phantom(paths, root)
    prepared = prepare(paths)
    experiment = prepared.experiment
    files = RunFiles(results, paths.subject, None, experiment.label, 1)
    scanner, names = Scanner(prepared, request, files.live), experiment.space.build().names
    truth = {
        "best": names[scanner.person.contrasts.argmax()],
        "contrasts": dict(zip(names, scanner.person.contrasts.tolist(), strict=True)),
        "faults": scanner.faults,
        "motion": scanner.person.motion.tolist(),
    }
    write_json(root / "truth.json", truth)
    export.mkdir(exist_ok=True)
    words = ("run", paths.experiment, export, results, "--participant-label", paths.subject)
    print(
        f"The scan starts once you run:\n  rest2task-adaptive {shlex.join(map(str, words))}",
        flush=True,
    )
    with threadpool_limits(1):
        scanner.scan(export)
    print(f"The scan has ended. The simulated person's best task is {truth['best']}.")


def _with_phantom(paths: Paths, root: Path) -> Paths:
    experiment, content = read_experiment(paths.experiment), paths.experiment.read_bytes()
    copy = Paths(root / paths.experiment.name, paths.subject)
    if copy.experiment.exists() and copy.experiment.read_bytes() != content:
        raise UsageError(f"{copy.experiment} is another experiment. Choose a new OUTPUT_DIR.")
    Phantom().write(experiment, copy)
    write_bytes(copy.experiment, content)
    return copy
