"""Write what an analysis found, and set it aside once the maps that it came from are replaced."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.bids.names import as_label, group_map_name, sidecar_of
from rest2task_app.bids.statmaps import write_map
from rest2task_app.derivatives.columns import ANALYSIS_TABLES
from rest2task_app.derivatives.folder import GENERATED_BY, Outputs
from rest2task_app.derivatives.tables import exclusion_rows, write_exclusions, write_group_table
from rest2task_app.reports.analysis_text import conclusions, outdated_notice
from rest2task_app.signal.maps import Contrast
from rest2task_app.study.inputs import Exclusion
from rest2task_app.study.map_matrix import MapMatrix

log = logging.getLogger(__name__)


@dataclass
class Findings:
    """The results of `traits` or `fuse`, which the step fills in."""

    name: str  # traits or fusion: of the first table, the folder of maps and the report's section
    matrix: MapMatrix
    methods_text: str  # Markdown
    excluded: Sequence[Exclusion]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    maps: dict[str, tuple[Array, dict[str, Any]]] = field(default_factory=dict)  # with the sidecar

    def add_map(
        self, contrast: Contrast, entities: Mapping[str, str | None], values: Array, **sidecar: Any
    ) -> str:
        """Add a map and return its file's name, which differs from the others in any file system."""
        labels = {key: as_label(text)[:60] or "unnamed" for key, text in entities.items() if text}
        shared = self.matrix.space.entities | {"extension": self.matrix.grid.extension}
        parts = {"task": contrast.task, "contrast": contrast.name, **shared, **labels}
        name, copy = group_map_name(**parts), 1
        while name.lower() in map(str.lower, self.maps):
            copy += 1
            name = group_map_name(**parts, copy=copy)
        self.maps[name] = values, sidecar | GENERATED_BY
        return name


def write_findings(outputs: Outputs, findings: Findings) -> None:
    """Replace an analysis's earlier results. The user's own files beside them stay."""
    name, record, grid = findings.name, outputs.record, findings.matrix.grid
    excluded = list(dict.fromkeys(findings.excluded))
    if excluded:
        log.warning(
            "%d people are left out of some or all of %s; see group/exclusions.tsv. %s",
            *(len({exclusion.subject for exclusion in excluded}), name, excluded[0]),
        )
    outputs.describe()
    for path in record.files(name):
        path.unlink(missing_ok=True)
    files = [outputs.group / name / file for file in findings.maps]
    for path, (values, sidecar) in zip(files, findings.maps.values(), strict=True):
        write_map(path, grid, values, sidecar_of(path).stem, sidecar)
    for table, columns in ANALYSIS_TABLES[name].items():
        files.append(write_group_table(outputs, table, findings.tables[table], columns))
    notes = {"excluded": exclusion_rows(excluded), "simulated": outputs.datasets.simulated}
    written, used = [*files, *map(sidecar_of, files)], findings.matrix.survey.predictions
    record.add(name, "", written, used, methods_text=findings.methods_text, **notes)
    write_exclusions(outputs)
    print(*conclusions(name, findings.tables[name]), sep="\n")


def retire_outdated(outputs: Outputs) -> None:
    """Set aside the analyses whose out-of-fold maps a later evaluation has replaced."""
    record = outputs.record
    for name in ANALYSIS_TABLES:
        result = record.get(name)
        if result and not record.unchanged(result.uses):
            log.warning(outdated_notice(name))
            record.set_aside(record.files(name))
            record.add(name, outdated=True)
