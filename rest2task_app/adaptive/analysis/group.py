"""The Gaussian process of the group and of each person, and where the search went."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rest2task_app.adaptive.analysis.runs import Run
from rest2task_app.adaptive.search.belief import Belief, Observations
from rest2task_app.adaptive.search.gp import Hyperparameters, Sample, posterior, tune
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.arrays import Array

BURN_IN = 5  # blocks that the paper leaves out of the sampling frequency


@dataclass(frozen=True, eq=False)
class Group:
    space: TaskSpace
    blocks: pd.DataFrame  # person, task and contrast of each measured block
    hyperparameters: Hyperparameters
    belief: Belief
    subjects: dict[str, Array]  # each person's own estimate of each task

    @classmethod
    def of(cls, space: TaskSpace, seen: list[tuple[str, Observations]]) -> "Group":
        """From the person and the blocks of each run."""
        blocks = pd.concat(
            pd.DataFrame(
                {"subject": subject, "task": observations.tasks, "contrast": observations.values}
            )
            for subject, observations in seen
        )
        pooled = _sample(blocks)
        given = tune(space, [pooled])
        samples = {str(subject): _sample(rows) for subject, rows in blocks.groupby("subject")}
        personal = tune(space, list(samples.values()))
        subjects = {
            name: posterior(space, personal, sample).mean for name, sample in samples.items()
        }
        belief = posterior(space, given, pooled)
        if (
            len(subjects) > 1
        ):  # one person's blocks are alike, so the sample of people has an error too
            between = np.cov(list(subjects.values()), rowvar=False) / len(subjects)
            belief = replace(belief, covariance=belief.covariance + between)
        return cls(space, blocks, given, belief, subjects)


def frequencies(runs: list[Run]) -> Array:
    """Return each task's share of the blocks that followed the burn-in."""
    tasks = np.concatenate([run.measured.tasks[_burn_in(run) :] for run in runs])
    counts = np.bincount(tasks, minlength=len(runs[0].measured.history.space))
    return np.asarray(counts / (counts.sum() or np.nan))


def distances(runs: list[Run]) -> pd.DataFrame:
    """Return the Euclidean distance from each block's task to the one before it, over the runs."""
    places = (run.measured.history.space.coordinates[run.measured.tasks] for run in runs)
    steps = pd.DataFrame([np.linalg.norm(np.diff(path, axis=0), axis=1) for path in places])
    columns = {"distance": steps.mean(), "distance_sd": steps.std(), "runs": steps.count()}
    return pd.DataFrame({"block": steps.columns + 2, **columns})


def _burn_in(run: Run) -> int:
    paper = run.measured.history.experiment.paper
    return paper.burn_in if paper else BURN_IN


def _sample(blocks: pd.DataFrame) -> Sample:
    return Sample.of(blocks["task"].to_numpy(), blocks["contrast"].to_numpy())
