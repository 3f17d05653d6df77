"""How much disk a group run will take, as far as headers tell."""

from collections.abc import Mapping

from rest2task_app.models.options import Options
from rest2task_app.models.registry import METHODS
from rest2task_app.runtime.disk import check_free, same_disk
from rest2task_app.settings import BASELINE
from rest2task_app.signal.grid import Grid
from rest2task_app.study.dataset import Job
from rest2task_app.study.survey import Study

BRAIN_SHARE = 0.2  # of a volume's box, at the least
FEATURE_BYTES = 180  # for each location and method, about


def check_storage(job: Job, study: Study, grid: Grid, methods: Mapping[str, Options]) -> None:
    """Refuse before any run is read. `Cache.reserve` checks again once the sizes are known."""
    whole_box = grid.kind == "volume" and grid.size == grid.positions
    size = grid.size * (BRAIN_SHARE if whole_box else 1)
    predicted = 4 * len(study.contrasts) * len(methods) * ("evaluate" in job.settings.steps)
    kinds = {
        METHODS[name].features_id(options): METHODS[name].frame_bytes(options)
        for name, options in methods.items()
        if name != BASELINE
    }
    frames = sum(visit.frames for visit in study.visits)
    features = sum(each * frames or FEATURE_BYTES * len(study.visits) for each in kinds.values())
    measured = 4 * sum(len(runs) for visit in study.visits for runs in visit.maps)
    cached = size * (measured + features + len(study.visits) * predicted)
    # What the cache holds is either used again or can be evicted.
    cached = max(cached - job.cache.size, 0)

    folders = (job.outputs.stem(visit.subject, visit.session, "").parent for visit in study.visits)
    written = 2 * size * predicted * sum(not folder.exists() for folder in folders)  # with the SDs
    check_free(job.outputs.root, written, "OUTPUT_DIR")
    beside = written * same_disk(job.outputs.root, job.cache.root)
    check_free(job.cache.root, cached + beside, "--work-dir")
