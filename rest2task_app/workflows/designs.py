"""What the reports say of the `glm` step, read back from its outputs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from rest2task_app.bids.measured import Recipe, find_designs, record_of
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.task_runs import USUAL
from rest2task_app.reports.content import Design
from rest2task_app.reports.methods_text import first_level_text
from rest2task_app.study.dataset import Job


def designs_of(job: Job, subject: str) -> list[Design]:
    """The design of each of a person's task runs in the output folder."""
    return [_read(file) for file in design_files(job, subject)]


def design_files(job: Job, subject: str) -> list[BidsFile]:
    return find_designs(job.outputs.root, subject)


def example_designs(maps: Iterable[BidsFile]) -> list[Design]:
    """For each map of the `glm` step, the design of a run that it came from."""
    examples = []
    for file in maps:
        root = file.path.parents[2 + bool(file.get("session"))]
        designs = find_designs(root, str(file.get("subject")))
        key = record_of(file)["Digest"]
        examples += [own for own in designs if record_of(own)["Digest"] == key][:1]
    return list(map(_read, examples))


def first_level_sentences(files: Sequence[BidsFile]) -> list[str]:
    """How some maps or designs of the `glm` step were made, for a methods paragraph."""
    sentences = []
    for file in files:
        recipe, used = Recipe.stored(file), record_of(file)["NuisanceRegressors"]
        sentences.append(first_level_text(replace(recipe.settings, high_pass=recipe.high_pass)))
        if recipe.model:
            sentences.append(
                "A BIDS Stats Model set the conditions and contrasts, and took precedence where "
                "it names a response or confounds."
            )
        elif set(used) != set(USUAL):
            sentences.append("Tissue regressors were left out where a run's confounds had none.")
    return list(dict.fromkeys(sentences))


def _read(file: BidsFile) -> Design:
    import pandas as pd

    record, matrix = record_of(file), pd.read_csv(file.path, sep="\t")
    contrasts = {
        name: np.array([terms.get(column, 0.0) for column in matrix])
        for name, terms in record["Contrasts"].items()
    }
    return Design(file.path.name.removesuffix("_design.tsv"), matrix, contrasts)
