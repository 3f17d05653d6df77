import re
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from rest2task_app import api
from rest2task_app.simulate.study import write_study
from tests.support import maps_of, rest2task, table

QUIET = {"nprocs": 1, "no_reports": True}


def test_the_manual_runs_and_gives_what_the_command_gives(
    study, population, trained, model, tmp_path, monkeypatch, capsys
):
    write_study(tmp_path / "demo/patient", population, ["new", "other"], frames=220, repeats=0)
    (tmp_path / "demo/study").symlink_to(study)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    matplotlib.use("svg")  # in place of a notebook's backend
    page, names = (Path(__file__).parents[1] / "docs/guide/python.md").read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)

    assert matplotlib.get_backend() == "svg"
    assert "has no model.json" in capsys.readouterr().out
    assert (tmp_path / "maps/sub-new.html").exists()
    scores, metrics = names["model"].scores, table(trained, "metrics")
    both = scores.merge(metrics, on=["method", "task", "contrast"])
    assert len(both) == len(metrics)
    np.testing.assert_allclose(both["r_x"], both["r_y"], atol=1e-3)
    rest2task("demo/patient/fmriprep", "command", "participant", "--model", model)
    for stat, attribute in (("z", "image"), ("sd", "sd")):
        expected = maps_of(tmp_path / "command", "new", stat=stat).values()
        found = [getattr(prediction, attribute).get_fdata() for prediction in names["predictions"]]
        np.testing.assert_allclose(found, list(expected), atol=1e-3)


def test_only_the_maps_that_were_asked_for_are_returned(model, patients, tmp_path):
    loaded, out = api.load(model / "model.json"), tmp_path / "out"
    assert [p.subject for p in loaded.predict(patients, out, **QUIET)] == [*"aaabbb"]
    own = loaded.predict(patients, out, participant_label=np.array(["sub-b"]), **QUIET)
    assert [(p.subject, p.session) for p in own] == [("b", None)] * 3
    assert {(p.task, p.contrast) for p in own} == {(c.task, c.name) for c in loaded.card.contrasts}


def test_a_model_that_was_trained_again_is_not_used_unnoticed(model, study, patients, tmp_path):
    earlier = api.load(shutil.copytree(model, tmp_path / "out/models/groupmean"))
    maps = {"statmaps": study / "statmaps"}
    options = {"method": "groupmean", "evaluate": False, "derivatives": maps, **QUIET}
    later = api.train(study / "fmriprep", tmp_path / "out", **options)
    assert later.card.method == "groupmean"
    assert later.scores.empty
    with pytest.raises(api.UsageError, match="Load it again"):
        earlier.predict(patients, tmp_path / "maps")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"fold": 3}, "unrecognized"),
        ({"method": "best"}, "invalid choice"),
        ({"method": ["ensemble", "conntask"]}, "one method"),
        ({"participant_label": []}, "is empty"),
        ({"dry_run": True}, "command only"),
        ({"t1w": True}, "participant level"),
    ],
)
def test_a_wrong_call_raises_and_writes_nothing(options, message, study, tmp_path):
    with pytest.raises(api.UsageError, match=message):
        api.train(study / "fmriprep", tmp_path / "out", **options)
    assert not any(tmp_path.iterdir())
