"""Write what an analysis found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.bids.names import as_label, group_map_name, sidecar_of, with_sidecars
from rest2task_app.bids.statmaps import write_map
from rest2task_app.derivatives.columns import ANALYSIS_TABLES
from rest2task_app.derivatives.folder import GENERATED_BY, Outputs
from rest2task_app.derivatives.tables import (
    exclusion_rows,
    warn_of_exclusions,
    write_exclusions,
    write_group_table,
)
from rest2task_app.reports.findings.fusion import fusion_findings
from rest2task_app.reports.findings.traits import trait_findings
from rest2task_app.runtime.digest import digest
from rest2task_app.signal.maps import Contrast
from rest2task_app.study.inputs import Exclusion
from rest2task_app.study.map_matrix import MapMatrix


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
        shared = self.matrix.space.on(self.matrix.grid).entities | {
            "extension": self.matrix.grid.extension
        }
        parts = {"task": contrast.task, "contrast": contrast.name, **shared, **labels}
        name, copy = group_map_name(**parts), 1
        while name.lower() in map(str.lower, self.maps):
            copy += 1
            name = group_map_name(**parts, copy=copy)
        self.maps[name] = values, sidecar | GENERATED_BY
        return name


def write_findings(outputs: Outputs, findings: Findings, seed: int) -> None:
    """Write an analysis in place of its earlier results. The user's own files beside them stay."""
    name, record, grid = findings.name, outputs.record, findings.matrix.grid
    excluded = list(dict.fromkeys(findings.excluded))
    warn_of_exclusions(name, excluded)
    outputs.describe()
    maps = [outputs.group / name / file for file in findings.maps]
    files = [*maps, *(outputs.group / f"{table}.tsv" for table in ANALYSIS_TABLES[name])]
    read = findings.matrix.survey.paths
    tables = {table: rows.to_csv() for table, rows in findings.tables.items()}
    key = digest(read, tables, findings.methods_text, exclusion_rows(excluded), seed)
    record.begin(name, key, with_sidecars(files), record.owners(read))
    for path, (values, sidecar) in zip(maps, findings.maps.values(), strict=True):
        write_map(path, grid, values, sidecar_of(path).stem, sidecar)
    for table, columns in ANALYSIS_TABLES[name].items():
        write_group_table(outputs, table, findings.tables[table], columns)
    notes: dict[str, Any] = {
        "excluded": exclusion_rows(excluded),
        "simulated": outputs.datasets.simulated,
    }
    record.finish(name, methods_text=findings.methods_text, random_seed=seed, **notes)
    write_exclusions(outputs)
    if name == "traits":
        paragraphs = trait_findings(findings.tables, lambda file: findings.maps[file][0])
    else:
        paragraphs = fusion_findings(findings.tables)
    print(*paragraphs, sep="\n")
