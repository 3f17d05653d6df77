"""The columns that tell who is related and who was scanned where, named or recognised."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.participants import (
    LABEL,
    Column,
    manifest_traits,
    participant_tables,
    read_column,
)
from rest2task_app.bids.table_layout import plain_name
from rest2task_app.bids.tables import read_header
from rest2task_app.errors import InputError

NONE = "none"  # as the value of either option
UNKNOWN_SITE = "unknown"
# Names without their case and punctuation, the likeliest first. HCP has Family_ID and Mother_ID;
# ABCD rel_family_id and site_id_l, and from release 6 the long ones; UK Biobank has field 54.
NUMBER = "(id|no|nr|num|number|code|label|name)"
FAMILIES = (
    f"(rel|hcp|birth)?(family|fam){NUMBER}?|fid|abgstcdesignidfam",
    f"(pedigree|kinship|sibship|household){NUMBER}?|(mother|mom|father){NUMBER}",
    f"twinpair{NUMBER}?|(pair|sibling){NUMBER}",
)
SITES = (
    f"(scan|scanner|scanning|imaging|mri|study|acquisition|collection|recruitment)?site{NUMBER}?l?|abgdyndesignsite",
    f"(scan|imaging|mri|study|assessment|ukbiobankassessment)?cent(er|re){NUMBER}?|f?54 2 0|p54i2",
    f"(scanner|institution|hospital){NUMBER}?",
)
ANSWERS = {"yes", "no", "y", "n", "true", "false", "0", "1"}  # as of a family history


@dataclass(frozen=True)
class Grouping:
    """Each subject's family and site, where the study has them.

    In a family column that was recognised, an empty cell means that the subject has no relative.
    """

    families: Column | None = None  # of --fold-groups; a subject without a value is left out
    sites: Column | None = None  # has a value for everybody

    @classmethod
    def read(
        cls,
        datasets: Datasets,
        subjects: Collection[str],
        sessions: Collection[str],
        fold_groups: str | None,
        site_column: str | None,
    ) -> "Grouping":
        """Read the columns that the options name. Without an option, look for the usual names."""
        names = _column_names(datasets) if None in (fold_groups, site_column) else []

        def column(
            given: str | None, patterns: Sequence[str], option: str, tells: Callable[[Column], bool]
        ) -> Column | None:
            """The given column, or else the first of the usual ones that `tells` anything."""
            usual = (
                n for pattern in patterns for n in names if re.fullmatch(pattern, plain_name(n))
            )
            try:
                if given:
                    return (
                        None if given == NONE else read_column(datasets, given, subjects, sessions)
                    )
                columns = (read_column(datasets, name, subjects, sessions) for name in usual)
                return next(filter(tells, columns), None)
            except InputError as error:
                raise InputError(
                    f"{error}{'' if given else f' Or give {option} {NONE}.'}"
                ) from error

        families = column(fold_groups, FAMILIES, "--fold-groups", _names_families)
        if families and not fold_groups:
            alone = {subject: f"sub-{subject} alone" for subject in families.listed}
            families = replace(families, values=alone | families.values)
        sites = column(site_column, SITES, "--site-column", _varies)
        if sites and _varies(sites):
            unknown = dict.fromkeys(subjects, UNKNOWN_SITE)
            return cls(families, replace(sites, values=unknown | sites.values))
        return cls(families)

    @property
    def names(self) -> tuple[str | None, str | None]:
        """The columns of the families and of the sites."""
        return (
            self.families.name if self.families else None,
            self.sites.name if self.sites else None,
        )

    @property
    def holds_out_sites(self) -> bool:
        """Whether whole sites are the groups, so that none is on both sides of a split."""
        return self.sites is not None and self.names[0] == self.names[1]

    def site(self, subject: str) -> str:
        return self.sites.values[subject] if self.sites else ""

    @property
    def scoring(self) -> str:
        """What the sites mean for the scores, as a sentence."""
        return (
            f"People were compared only with others of their '{self.sites.name}'."
            if self.sites
            else ""
        )

    def __str__(self) -> str:
        families, sites = self.names
        sentences = {
            f"People who share a value of '{families}' stayed in one fold.": families,
            "Folds were balanced over the sites.": sites and not self.holds_out_sites,
            self.scoring: sites,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _names_families(column: Column) -> bool:
    """Whether it is neither empty nor a question on the family's history."""
    return not set(map(str.casefold, column.values.values())) <= ANSWERS


def _varies(column: Column) -> bool:
    return len(set(column.values.values())) > 1


def _column_names(datasets: Datasets) -> list[str]:
    """A table of which not even the header can be read is passed over."""
    manifest = manifest_traits(datasets)
    names = list(manifest.columns) if manifest else []
    for path in participant_tables(datasets):
        with suppress(InputError):
            names += read_header(path, LABEL)
    return names
