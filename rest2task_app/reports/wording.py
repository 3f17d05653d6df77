"""Counts and lists, as a sentence has them."""

from collections.abc import Iterable, Sequence

MOST_NAMED = 5  # in one sentence; a table has the rest


def counted(count: int, noun: str) -> str:
    """Write "1 session" or "1,200 sessions"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def were(count: int) -> str:
    """Return the verb that goes with a count."""
    return "was" if count == 1 else "were"


def listed(names: Iterable[str], joint: str = "and", most: int = MOST_NAMED) -> str:
    """Write "a, b and c". A long list ends in the number of names that it leaves out."""
    items = list(names)
    if len(items) > most:
        items = [*items[: most - 1], counted(len(items) - most + 1, "other")]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {joint} {items[-1]}"


def contrasts_named(names: Sequence[str], total: int) -> str:
    """Name a few of a study's contrasts, and count many."""
    if len(names) == total > 1:
        return "both contrasts" if total == 2 else f"all {total} contrasts"
    return listed(names) if len(names) <= 3 else f"{len(names)} of the {total} contrasts"


def quoted(names: Iterable[str]) -> list[str]:
    """Set the user's own names, such as those of columns, apart from the words around them."""
    return [f"'{name}'" for name in names]
