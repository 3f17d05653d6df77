"""A small experiment on a phantom, and a loop that a test steps with its own clock."""

import io
import json
import subprocess
import sys
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout

import numpy as np
import pandas as pd

from rest2task_app.adaptive.config import read_experiment
from rest2task_app.adaptive.live.preparation import Paths, prepare
from rest2task_app.adaptive.live.protocol import shown_file, task_file
from rest2task_app.adaptive.live.run import Request, opened
from rest2task_app.adaptive.simulation.phantom import Phantom, simulated_nifti
from rest2task_app.adaptive.simulation.scanner import Person
from rest2task_app.cli.adaptive import main
from tests.support import Result

SMALL = Phantom((22, 26, 16), 7.5)
EPOCH = 1_000_000.0
COMMAND = "import sys; from rest2task_app.cli.adaptive import main; sys.exit(main())"
PATIENCE = 900  # seconds, after which a test has hung
MARKUP = """\
axes = ["x"]
tasks = [{ name = "<script>a</script>", at = [0] }, { name = "Größe & <b>", at = [1] }]"""
TOML = """\
{top}
[scan]
reference = "reference.nii.gz"
{scan}
[timing]
tr = 4
blocks = {blocks}
dummy_volumes = 2
instruction = 0
gap = 0
task = 20
rest = 28
lead = {lead}
[networks]
target = "a"
maps = {{ a = "a.nii.gz", b = "b.nii.gz" }}
{networks}
[space]
{space}
{more}
"""
DEFAULTS = {
    **dict.fromkeys(("top", "scan", "networks", "more"), ""),
    "blocks": 4,
    "lead": 8,
    "space": "grid = { level = [1, 2, 3, 4, 5] }",
}


def adaptive(*arguments, status=0):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            code = main([str(word) for word in arguments])
        except SystemExit as stop:
            code = stop.code
    assert code == status, err.getvalue()
    return Result(code, out.getvalue(), err.getvalue())


def start(stack, *words, command=COMMAND):
    """The command in a process of its own, which ends with the stack."""
    words = [sys.executable, "-c", command, *map(str, words)]
    process = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
    stack.callback(process.kill)
    return process


def wait_for(condition, *processes):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline and all(p.poll() is None for p in processes)
        time.sleep(0.05)


def experiment(folder, phantom=SMALL, **parts):
    """Write the TOML file, the reference and the two networks."""
    (folder / "export").mkdir(parents=True, exist_ok=True)
    path = folder / "experiment.toml"
    path.write_text(TOML.format(**DEFAULTS))
    phantom.write(read_experiment(path), Paths(path, "01"))
    path.write_text(TOML.format(**DEFAULTS | parts), encoding="utf-8")
    return path


def read_tsv(path):
    return pd.read_csv(path, sep="\t")


class Session(ExitStack):
    """A scanner, a person and a loop, on a clock that only the volumes move."""

    def __init__(self, path, subject="01", seed=0, contrasts=None):
        super().__init__()
        self.export = path.parent / "export" / subject
        self.export.mkdir(exist_ok=True)
        self.request = Request(path, self.export, path.parent / "out", subject)
        self.prepared = prepare(Paths(path, subject))
        self.timing, self.affine = self.prepared.experiment.timing, self.prepared.reference.affine
        self.names = self.prepared.experiment.space.build().names
        self.person = Person(self.prepared, np.random.default_rng(seed))
        if contrasts is not None:
            self.person.contrasts = np.array(contrasts, float)
        self.number, self.tasks, self.over = 0, [], False
        self.restart()

    def restart(self):
        self.close()
        self.loop = self.enter_context(opened(self.request))
        self.files = self.loop.files
        self.step()

    def step(self, later=0):
        self.over = self.loop.step(EPOCH + self.number * self.timing.tr + later)

    def message(self, block):
        return json.loads(task_file(self.files.live, block).read_text())

    def confirm(self, block, **shown):
        shown_file(self.files.live, block).write_text(json.dumps(shown))

    def image(self):
        """The next volume. Its task is the published one, or that of the latest plan."""
        self.number += 1
        block = len(self.tasks) + 1
        if self.number * self.timing.tr > self.timing.start(block):
            latest = self.message(len(list(self.files.live.glob("tasks/0*.json"))))
            plan = {entry["block"]: entry["task"] for entry in (latest, *latest["fallback"])}
            if plan.get(block):
                self.tasks.append(self.names.index(plan[block]))
        return self.person.volume(self.number, self.tasks)

    def nifti(self):
        content = simulated_nifti(self.image(), self.affine)
        return self.export / f"vol_{self.number:04d}.nii", content

    def scan(self, until=None, stepping=True):
        while not self.over and self.number < (until or self.timing.volumes(self.timing.blocks)):
            path, content = self.nifti()
            path.write_bytes(content)
            if stepping:
                self.step()

    def finish(self):
        self.scan()
        self.step(later=3)
        assert self.over
        return self.loop.finish()

    @property
    def problems(self):
        return [record["text"] for record in self.loop.history.problems]
