"""The table of methods."""

from rest2task_app.models.conntask import ConnTask
from rest2task_app.models.contract import Method
from rest2task_app.models.ensemble.method import Ensemble
from rest2task_app.models.groupmean import GroupMean
from rest2task_app.models.tadm.method import Tadm, TadmCgan
from rest2task_app.models.volume.method import BrainVolCnn, Swifun

KINDS = (Ensemble, ConnTask, Swifun, BrainVolCnn, Tadm, TadmCgan, GroupMean)
METHODS: dict[str, type[Method]] = {kind.name: kind for kind in KINDS}
