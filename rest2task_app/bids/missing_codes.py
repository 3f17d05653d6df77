"""Numbers that stand for a missing value, such as 999 or -99, among real ones."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_low

NINES = re.compile(r"-?9{2,}(\.9+)?")
USUAL_CODE = re.compile(r"-[1-9]|9|77|88|-?9+[6-9](\.9+)?|-?([5-8])\2{2,}")
LEAST_GAP = 4  # 9 beside a scale of 1 to 5
REPEATED = 3


def likely_codes(values: Sequence[float]) -> list[float]:
    """List the usual codes that do not fit among a column's other values."""
    counts = Counter(values)
    usual = {value for value in counts if USUAL_CODE.fullmatch(f"{value:.15g}")}
    if not usual:
        return []
    real = set(counts) - usual or {median_low(values)}
    centre, codes = median_low(real), []
    for value in sorted(usual - real, key=lambda value: abs(value - centre)):
        if _lies_apart(value, counts[value], real) or _piles_up(value, counts, real):
            codes.append(value)
        else:
            real.add(value)
    return sorted(codes)


def _lies_apart(code: float, count: int, real: set[float]) -> bool:
    low, high = min(real), max(real)
    gap, span = max(low - code, code - high), high - low
    if gap < LEAST_GAP:
        return False
    if code < 0 <= low:  # the only negative value
        return code <= -9 or count > 1 or gap > span / 4
    if count >= REPEATED:
        return gap > span / 4
    if abs(code) <= 9:  # a single small number is only a code beside two classes
        return len(real) <= 2
    return gap > span


def _piles_up(code: float, counts: Counter[float], real: set[float]) -> bool:
    """Whether 999 or -99 is far more frequent than any real value, as among reaction times."""
    if not NINES.fullmatch(f"{code:.15g}") or 0 < code < 100:
        return False
    return counts[code] >= REPEATED and counts[code] > 2 * max(counts[value] for value in real)
