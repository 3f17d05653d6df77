"""How much disk the features and predictions of a study take, as far as headers tell."""

from collections.abc import Collection, Sequence

from rest2task_app.models.options import Options
from rest2task_app.models.registry import METHODS
from rest2task_app.signal.grid import Grid
from rest2task_app.study.sessions import Session

BRAIN_SHARE = 0.2  # of a volume's box, at the least


def bytes_needed(
    sessions: Sequence[Session], grid: Grid, methods: Collection[tuple[str, Options]]
) -> tuple[float, float]:
    """Estimate the bytes of some sessions' features and measured maps, and of their predictions.

    `grid` may be a volume's whole box, before the brain in it is known.
    """
    whole_box = grid.kind == "volume" and grid.size == grid.positions
    locations = grid.size * (BRAIN_SHARE if whole_box else 1)
    distinct = {METHODS[name].features_id(options): (name, options) for name, options in methods}
    features = sum(
        METHODS[name].feature_bytes(grid, options, session.frames)
        for name, options in distinct.values()
        for session in sessions
    )
    measured = 4 * sum(len(runs) for session in sessions for runs in session.maps)
    predicted = 4 * len(methods) * sum(len(session.maps) for session in sessions)
    return locations * (features + measured), locations * predicted
