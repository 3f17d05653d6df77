"""The real command against a scanner in another process, killed and resumed."""

import json
import re
from contextlib import ExitStack
from urllib.request import ProxyHandler, build_opener

import numpy as np

from rest2task_app.adaptive.live.journal import read_journal
from rest2task_app.adaptive.simulation.phantom import Phantom
from rest2task_app.bids.adaptive import RunFiles
from rest2task_app.signal.confounds import MOTION
from tests.adaptive.bench import PATIENCE, experiment, read_tsv, start, wait_for


def test_the_loop_finds_the_best_task_though_it_is_killed(tmp_path):
    """On a slow machine some tasks come from the fallback, which must find the best one too."""
    path = experiment(tmp_path, Phantom((28, 32, 20), 6.0), blocks=12)
    root = tmp_path / "rehearsal"
    files = RunFiles(root / "results", "01", None, "adaptive", 1)
    run = ("run", path, root / "export", files.root, "--participant-label", "01", "--port", 0)
    with ExitStack() as stack:
        scanner = start(stack, "simulate", root, "--scanner", path, "--speed", 200, "--faults")
        wait_for((root / "export").exists, scanner)
        loop = start(stack, *run)
        address = next(m[0] for line in loop.stdout if (m := re.search(r"http://\S+", line)))
        wait_for(lambda: sum("volume" in r for r in read_journal(files.log)) > 40, scanner, loop)
        page = build_opener(ProxyHandler({})).open(address, timeout=PATIENCE).read().decode()
        loop.kill()
        loop.wait()
        published = {p: p.read_bytes() for p in (files.live / "tasks").glob("0*.json")}
        loop = start(stack, *run)
        said = loop.communicate(timeout=PATIENCE)[0]
        assert (loop.returncode, scanner.wait(PATIENCE)) == (0, 0)

    truth = json.loads((root / "truth.json").read_text())
    assert "Resuming" in said and f"Best task: {truth['best']}," in said
    assert address.startswith("http://127.0.0.1:") and "Framewise displacement" in page
    assert all(p.read_bytes() == content for p, content in published.items())
    events, series = read_tsv(files.events), read_tsv(files.series)
    shown = [json.loads(p.read_text())["task"] for p in sorted((files.live / "shown").iterdir())]
    assert events["trial_type"].tolist() == shown and len(shown) == 12
    faults = {fault: series["status"][int(n) - 1] for n, fault in truth["faults"].items()}
    assert [f for f, status in faults.items() if status == "missing"] == ["missing", "cut"]
    assert faults["jolt"] == "motion" and (series["status"] == "missing").sum() == 2
    errors = (series[list(MOTION)] - np.array(truth["motion"])).dropna() * np.repeat([1, 50], 3)
    assert np.sqrt(np.square(errors).mean()).max() < 0.1
