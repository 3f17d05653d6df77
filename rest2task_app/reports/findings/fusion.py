"""In which components of a fusion two groups differ, and which group has more of each."""

from collections import defaultdict
from collections.abc import Mapping

import pandas as pd

from rest2task_app.reports.findings import ALPHA
from rest2task_app.reports.wording import contrasts_named, counted, listed
from rest2task_app.stats.fusion import STABLE

ANALYSIS = ["fusion", "maps", "reference"]
NAMES = {"iva": "IVA", "tiva": "Transposed IVA"}
MOST_COMPONENTS = 3  # that are described for one analysis


def fusion_findings(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """Give a paragraph to each analysis that found something, and then one to all the others."""
    table = tables["fusion"].fillna({"reference": "", "network": ""})
    orders = tables["fusion_orders"].fillna({"reference": ""})
    isi = orders[orders["chosen"] == 1].set_index(ANALYSIS)["cross_joint_isi"]
    analyses = table.groupby(ANALYSIS, sort=False)
    if table["group"].isna().all():
        described = [f"{analysis_name(*key)} {_ungrouped(rows)}" for key, rows in analyses]
        return [*described, "No groups were compared."]

    alike = defaultdict(list)  # the same finding in several kinds of map is told once
    for key, rows in analyses:
        if (rows["p_corrected"] < ALPHA).any():
            alike[_pattern(rows)].append(rows.assign(is_stable=isi[key] <= STABLE))
    paragraphs = [_group_differences(pd.concat(fits)) for fits in alike.values()]
    groups = "'{}' and '{}'".format(*table[["group", "versus"]].dropna().iloc[0])
    level = f"at a false discovery rate of {ALPHA:.0%}"
    if not paragraphs:
        return [f"No component differs significantly between {groups}, {level}."]
    if others := len(analyses) - sum(map(len, alike.values())):
        which = "analysis" if others == 1 else f"{others} analyses"
        paragraphs.append(f"In the other {which}, no component differs significantly.")
    return paragraphs


def analysis_name(fusion: str, maps: str, reference: str) -> str:
    """Name one fit: its kind, its maps, and what guided it."""
    guide = f" guided by '{reference}'" if reference else ""
    return f"{NAMES[fusion]} of the {maps} maps{guide}"


def _pattern(rows: pd.DataFrame) -> tuple[object, ...]:
    """What two analyses share if they found the same. Only guided components can be matched."""
    differing, first = rows[rows["p_corrected"] < ALPHA], rows.iloc[0]
    maps = first["maps"] if (differing["network"] == "").any() else None
    found = differing[["component", "task", "contrast"]].assign(
        is_more=differing["t"] > 0, follows=differing["similarity_p"] < ALPHA
    )
    where = frozenset(found.itertuples(index=False))
    return first["fusion"], first["reference"], maps, len(_contrasts_of(rows)), where


def _group_differences(rows: pd.DataFrame) -> str:
    """Describe the components that differ after correction, the clearest first."""
    differing = rows[rows["p_corrected"] < ALPHA].sort_values("p", kind="stable")
    components = [part for _, part in differing.groupby("component", sort=False)]
    sentences = [
        _difference(same_sign.sort_index(), len(_contrasts_of(rows)))
        for component in components[:MOST_COMPONENTS]
        for _, same_sign in component.groupby(component["t"] > 0, sort=False)
    ]
    if more := len(components[MOST_COMPONENTS:]):
        sentences.append(f"The groups also differ in {counted(more, 'other component')}.")
    if differing["similarity_p"].count():
        sentences.append(_follows_score(differing))
    if (~differing["is_stable"] & (differing["network"] == "")).any():
        sentences.append("The fit's starts disagreed, so unguided components may not replicate.")
    first = rows.iloc[0]
    name = analysis_name(first["fusion"], listed(rows["maps"].unique()), first["reference"])
    return f"{name}: {' '.join(sentences)}"


def _difference(rows: pd.DataFrame, contrasts: int) -> str:
    """One component, in the contrasts where the same group has more of it.

    A guided component has the sign of its reference, and any other that of its map as drawn.
    """
    first = rows.iloc[0]
    amount = "more" if first["t"] > 0 else "less"
    if pd.notna(first["similarity_p"]):  # guidance by a score inflates d, so it is left unsaid
        component, size = "the guided component", ""
    else:
        network = f" ({first['network']})" if first["network"] else ""
        component = f"component {first['component']}{network}"
        size = f" (Cohen's d = {_span(rows['d'])})"
    return (
        f"The '{first['group']}' group has {amount} of {component} than the "
        f"'{first['versus']}' group, in {contrasts_named(_contrasts_of(rows), contrasts)}{size}."
    )


def _follows_score(differing: pd.DataFrame) -> str:
    """Groups can differ in a guided component that has nothing to do with its score."""
    following, score = differing[differing["similarity_p"] < ALPHA], differing["reference"].iloc[0]
    if following.empty:
        return (
            f"But that component does not follow '{score}' beyond chance, so the difference says "
            "nothing about this score."
        )
    where = "" if len(following) == len(differing) else f" in {listed(_contrasts_of(following))}"
    return f"That component rises with '{score}'{where} (p < {ALPHA}, uncorrected)."


def _ungrouped(rows: pd.DataFrame) -> str:
    """End the sentence on an analysis that had no groups."""
    guided = rows[rows["network"] != ""]
    gave = f"gave {counted(rows['component'].nunique(), 'component')}"
    if guided.empty:
        return f"{gave}."
    if not guided["similarity_p"].count():
        similarity = _span(guided["similarity"])
        return f"{gave}. The guided maps resemble their references by r = {similarity}."
    following = guided[guided["similarity_p"] < ALPHA]
    if following.empty:
        return "found no component that follows this score beyond chance."
    where = contrasts_named(_contrasts_of(following), len(_contrasts_of(rows)))
    return f"found a component that rises with it in {where} (p < {ALPHA}, uncorrected)."


def _contrasts_of(rows: pd.DataFrame) -> list[str]:
    return list((rows["task"] + "/" + rows["contrast"]).unique())


def _span(values: pd.Series) -> str:
    """The range of some values' sizes."""
    return " to ".join(dict.fromkeys(f"{v:.2f}" for v in (values.abs().min(), values.abs().max())))
