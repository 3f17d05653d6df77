"""The entities of a file name, by pybids' own patterns.

They are read from its data file: importing pybids would double the time to find one person.
"""

import json
import re
from functools import cache
from importlib.metadata import distribution

STANDARD = "bids/layout/config/bids.json"
DERIVED = (
    *("desc", "res", "den", "seg", "cohort", "stat"),
    *("feature", "hemi", "label", "tpl", "from", "to"),
)
# A contrast that was named in a script may hold underscores; it ends at the next entity.
CONTRAST = r"[_/]contrast-(.+?)(?=_[a-z]+-|_statmap\.|\.)"


def entities_in(name: str) -> dict[str, str | int]:
    """Under pybids' long names, as in filter files. Runs are integers."""
    matches = ((entity, pattern.search(f"/{name}")) for entity, pattern in _patterns().items())
    return {entity: int(m[1]) if entity == "run" else m[1] for entity, m in matches if m}


def known_entities() -> set[str]:
    return set(_patterns())


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    listed = json.loads(distribution("pybids").locate_file(STANDARD).read_text())["entities"]
    patterns = {e["name"]: e["pattern"] for e in listed if e["name"] not in ("scans", "fmap")}
    patterns |= {name: rf"[_/]{name}-([^_.]+)" for name in DERIVED} | {"contrast": CONTRAST}
    return {name: re.compile(pattern) for name, pattern in patterns.items()}
