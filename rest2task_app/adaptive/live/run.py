"""`rest2task-adaptive run`: start or resume a run, and see it to its end."""

import hashlib
import logging
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock
import pandas as pd
from threadpoolctl import threadpool_limits

from rest2task_app import __version__
from rest2task_app.adaptive.live import protocol
from rest2task_app.adaptive.live.history import History
from rest2task_app.adaptive.live.journal import FORMAT, Record, append, read_journal
from rest2task_app.adaptive.live.loop import Loop
from rest2task_app.adaptive.live.page import OperatorPage
from rest2task_app.adaptive.live.preparation import Paths, Preparation, prepare
from rest2task_app.adaptive.live.results import Bold, write_networks
from rest2task_app.adaptive.live.server import serving
from rest2task_app.adaptive.live.watch import Watcher
from rest2task_app.bids.adaptive import NAME, RunFiles
from rest2task_app.bids.datasets import check_owner
from rest2task_app.errors import InputError, ResourceError, UsageError
from rest2task_app.reports.page import chance
from rest2task_app.runtime.atomic import write_bytes
from rest2task_app.runtime.files import check_free

POLL = 0.02  # seconds
MANY_FILES = 2000
LATE = "To add volumes that arrived after the end, give --existing."
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    experiment: Path
    watch_dir: Path
    output_dir: Path
    participant_label: str
    session_label: str | None = None
    run_index: int = 1
    existing: bool = False
    dry_run: bool = False
    port: int = 0
    random_seed: int = 0


def run(request: Request) -> None:
    """Follow a scan and publish its tasks, until the run ends."""
    if request.dry_run:
        print(_summary(_checked(request)[0]))
        return
    with threadpool_limits(1), opened(request) as loop, _watched(loop, request.port):
        try:
            while not loop.step(time.time()):
                time.sleep(POLL)
        except KeyboardInterrupt:
            loop.write()
            raise
        estimate = loop.finish()
    print(f"{_outcome(estimate, loop.files)}\nEvents: {loop.files.events}")


@contextmanager
def _watched(loop: Loop, port: int) -> Iterator[None]:
    """Serve the operator's page, and save it if the run ends.

    A resumed run returns to the port that it had, since an open page looks for it there.
    """
    page, earlier = OperatorPage(loop), loop.history.page
    preferred = earlier["port"] if earlier and earlier["requested"] == port else port
    with serving(page.live, preferred) as server:
        loop.record("page", requested=port, port=server.server_port)
        print(f"Operator's page: {server.address}")
        print(f"Folder for the client: {loop.files.live}", flush=True)
        yield
        try:
            write_bytes(loop.files.page, page.final().encode(errors="replace"))
        except ResourceError as error:  # the results are whole without it
            log.warning("The operator's page could not be saved: %s", error.__cause__)
        if earlier:
            server.await_listener()


@contextmanager
def opened(request: Request) -> Iterator[Loop]:
    """The loop of a new run, or of the one that the log tells of."""
    prepared, files = _checked(request)
    files.describe()
    with _locked(files):
        start = _start(request, prepared, files)
        if records := read_journal(files.log):
            history = _resumed(records, start, request, files)
        else:
            _begin(prepared, files, start, request.existing)
            history = History.of([start])
        seed = zlib.crc32(f"{files.name} {request.random_seed}".encode())
        loop = Loop(prepared, prepared.strategy(seed), history, request.watch_dir, files)
        if records:
            loop.record("resume")
        print(_summary(prepared), flush=True)
        yield loop


def _checked(request: Request) -> tuple[Preparation, RunFiles]:
    watched, root = request.watch_dir, request.output_dir
    if not watched.is_dir():
        raise UsageError(f"{watched} is not a folder. Check that the scanner's share is mounted.")
    if root.resolve().is_relative_to(watched.resolve()):
        raise UsageError(f"{root} lies in the scanner's folder. Choose an OUTPUT_DIR outside it.")
    prepared = prepare(Paths(request.experiment, request.participant_label))
    visit = (request.participant_label, request.session_label)
    files = RunFiles(root, *visit, prepared.experiment.label, request.run_index)
    check_owner(root, NAME)
    return prepared, files


@contextmanager
def _locked(files: RunFiles) -> Iterator[None]:
    try:
        for path in (protocol.task_file(files.live, 1), protocol.shown_file(files.live, 1)):
            path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(files.live / ".lock", timeout=0):
            yield
    except filelock.Timeout as error:
        raise UsageError(
            f"{files.name} is running already. Stop that loop, or give another --run-index."
        ) from error
    except OSError as error:
        raise ResourceError(
            f"Cannot write in {files.root}: {error}. Free some space, or choose another folder."
        ) from error


def _start(request: Request, prepared: Preparation, files: RunFiles) -> Record:
    watcher = Watcher(request.watch_dir, "*", {})
    images = prepared.reference.values.tobytes() + prepared.layout.members.tobytes()
    return {
        "event": "start",
        "time": time.time(),
        "format": FORMAT,
        "version": __version__,
        "run": [files.subject, files.session, files.task, files.run],
        "experiment": prepared.experiment.model_dump(),
        "images": hashlib.sha256(images).hexdigest(),
        "earlier": {} if request.existing else watcher.changes(0),
    }


def _begin(prepared: Preparation, files: RunFiles, start: Record, replay: bool) -> None:
    if files.events.exists() or protocol.task_file(files.live, 1).exists():
        raise UsageError(f"{files.name} has files but no log. Give another --run-index.")
    if replay and not protocol.shown_file(files.live, 1).exists():
        raise UsageError(
            "Only the stimulus client knows which tasks those volumes show. For a replay, copy "
            f"the files of the run's shown/ folder to {protocol.shown_file(files.live, 1).parent}."
        )
    layout, timing = prepared.layout, prepared.experiment.timing
    size = Bold(files, layout.grid, timing).size(timing.volumes(timing.blocks))
    check_free(files.root, size, "OUTPUT_DIR")
    layout.save(files.layout)
    write_networks(files, layout.grid, layout.members)
    append(files.log, start)
    if count := len(start["earlier"]):
        print(f"Ignoring the files that were already in the scanner's folder ({count}).")
    if count > MANY_FILES:
        log.warning("That many files slow the loop down. Watch a subfolder, or move them away.")


def _resumed(records: list[Record], start: Record, request: Request, files: RunFiles) -> History:
    history, other = History.of(records), f"For a new scan, give --run-index {files.run + 1}."
    if history.ended and not request.existing:
        raise UsageError(f"{files.name} has ended. {other} {LATE}")
    before, now = history.experiment.model_dump(), start["experiment"]
    for what, same in (
        ("settings", before | {"scan": now["scan"]} == now),
        ("images", records[0]["images"] == start["images"]),
    ):
        if not same:
            raise InputError(
                f"{request.experiment} now gives other {what} than {files.name} began with. Undo the "
                f"change to resume. {other}"
            )
    if before != now:  # the files were chosen or numbered wrongly, so all are taken again
        again = {**records[0], "event": "renumber", "time": start["time"], "experiment": now}
        append(files.log, again)
        history.add(again)
    if request.existing:
        taken = {record["file"] for record in history.volumes.values()}
        history.files = {name: history.files[name] for name in taken}
    print(f"Resuming {files.name} after volume {history.position}. {other}")
    return history


def _summary(prepared: Preparation) -> str:
    experiment, timing = prepared.experiment, prepared.experiment.timing
    sizes = zip(experiment.networks.maps, prepared.layout.members.sum(1), strict=True)
    volumes = timing.volumes(timing.blocks)
    return (
        f"Searching {len(experiment.space.build())} tasks for the highest contrast "
        f"{experiment.networks.label}, with the {experiment.strategy} strategy.\n"
        f"Networks: {', '.join(f'{name} ({size} voxels)' for name, size in sizes)}.\n"
        f"Set the scanner to {volumes} volumes ({volumes * timing.tr / 60:.1f} minutes)."
    )


def _outcome(estimate: pd.DataFrame, files: RunFiles) -> str:
    if not estimate["blocks"].any():
        raise InputError(
            f"No block of {files.name} could be measured. {files.series} gives the status of each "
            f"volume, and {files.log} lists the problems. {LATE}"
        )
    best = estimate.iloc[0]
    return f"Best task: {best['task']}, with a probability of {chance(best['chance'])}."
