"""Names of contrasts, people and sessions, as they stand in a file name."""

import hashlib
import re

from rest2task_app.bids.names import as_label

LONGEST_LABEL = 100  # a file name has up to 255 bytes, and its other entities need the rest
SHORTENED = 40  # characters that are kept of a longer one, before its checksum


def contrast_label(name: str, longest: int = LONGEST_LABEL) -> str:
    """Keep a name's letters and digits; if they are too many, the first ones and a checksum of all."""
    label = as_label(name)
    if len(label) <= longest:
        return label
    return label[: min(SHORTENED, longest - 8)] + hashlib.sha256(label.encode()).hexdigest()[:8]


def label_in(cell: str, key: str) -> str:
    """Read a label in a table: `sub-01` is 01, pandas' `100307.0` is 100307, and `P_01` is P01."""
    label = re.sub(r"^(\d+)[.,]0$", r"\1", re.sub(f"(?i)^{key}[-_ ]", "", cell))
    return label if re.fullmatch(r"[-_ \d]+", label) else re.sub("[-_ ]", "", label)
