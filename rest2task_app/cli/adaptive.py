"""The `rest2task-adaptive` command."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rest2task_app import __version__
from rest2task_app.adaptive.choices import BLOCKS, COMPARED, SNRS, STRATEGIES
from rest2task_app.cli.main import exit_status
from rest2task_app.errors import UsageError
from rest2task_app.option_types import Number, bids_label

PORT = 8642
COMPARING = {"runs": "--runs", "strategies": "--strategy", "snrs": "--snr", "blocks": "--blocks"}
REHEARSING = {
    "participant_label": "--participant-label",
    "phantom": "--phantom",
    "speed": "--speed",
    "faults": "--faults",
}


def main(argv: Sequence[str] | None = None) -> int:
    given = vars(build_parser().parse_args(argv))
    work, verbosity = given.pop("work"), given.pop("verbose", 0)
    return exit_status(lambda: work(given), verbosity)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rest2task-adaptive",
        description="Choose the next task while the person is in the scanner.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"rest2task {__version__}")
    commands = parser.add_subparsers(required=True, metavar="run|analyze|simulate")
    for name, about, options, work in (
        ("run", "follow a scan and publish its tasks", _run_options, _run),
        ("analyze", "analyse the runs of a group", _analyze_options, _analyze),
        ("simulate", "compare strategies, or act as the scanner", _simulate_options, _simulate),
    ):
        command = commands.add_parser(
            name,
            help=about,
            description=about,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        options(command.add_argument)
        command.add_argument(
            "--random-seed",
            type=_explained(Number(int, 0)),
            metavar="N",
            help="seeds all chance (default: 0)",
        )
        command.add_argument("-v", "--verbose", action="count", help="report progress")
        command.set_defaults(work=work)
    return parser


def _run_options(add: Any) -> None:
    add(
        "experiment",
        type=Path,
        metavar="EXPERIMENT",
        help="TOML file of networks, timing and tasks",
    )
    add("watch_dir", type=Path, metavar="WATCH_DIR", help="where the scanner exports its volumes")
    add("output_dir", type=Path, metavar="OUTPUT_DIR", help="where tasks, the log and results go")
    add(
        *_spellings("participant-label"),
        type=_explained(bids_label("sub")),
        required=True,
        metavar="LABEL",
        help="the person",
    )
    add(
        *_spellings("session-label"),
        type=_explained(bids_label("ses")),
        metavar="LABEL",
        help="the session",
    )
    add(
        "--run-index",
        type=_explained(Number(int, 1)),
        metavar="N",
        help="the run's number (default: 1)",
    )
    add(
        "--existing",
        action="store_true",
        help="also take the volumes that are in WATCH_DIR already",
    )
    add(
        "--dry-run",
        action="store_true",
        help="check the experiment and its images, and write nothing",
    )
    add(
        "--port",
        type=_explained(Number(int, 0, 65535)),
        default=PORT,
        metavar="N",
        help=f"of the operator's page on 127.0.0.1; 0 takes a free one (default: {PORT})",
    )


def _analyze_options(add: Any) -> None:
    add("runs_dir", type=Path, metavar="RUNS_DIR", help="the OUTPUT_DIR of the runs")
    add("output_dir", type=Path, metavar="OUTPUT_DIR", help="where results go; it may be RUNS_DIR")
    add(
        *_spellings("participant-label"),
        type=_explained(bids_label("sub")),
        nargs="+",
        metavar="LABEL",
        help="only these people",
    )
    add(
        "--task-id",
        type=_explained(bids_label("task")),
        metavar="LABEL",
        help="only the experiment with this label",
    )
    add(
        "--permutations",
        type=_explained(Number(int, 20, 10**6)),
        metavar="N",
        help="most sign flips (default: 1024)",
    )


def _simulate_options(add: Any) -> None:
    add(
        "output_dir",
        type=Path,
        metavar="OUTPUT_DIR",
        help="where summary.tsv, or the rehearsal, goes",
    )
    add(
        "--runs",
        type=_explained(Number(int, 1, 10**6)),
        metavar="N",
        help="people at each SNR (default: 400)",
    )
    add(
        "--strategy",
        dest="strategies",
        choices=STRATEGIES,
        nargs="+",
        metavar="NAME",
        help=f"any of {', '.join(STRATEGIES)} (default: {' '.join(COMPARED)})",
    )
    add(
        "--snr",
        dest="snrs",
        type=_explained(Number(float, 0.01, 100)),
        nargs="+",
        metavar="X",
        help=f"SD of the tasks' contrasts over that of a block's error (default: {' '.join(f'{x:g}' for x in SNRS)})",
    )
    add(
        "--blocks",
        type=_explained(Number(int, 3, 60)),
        metavar="N",
        help=f"of each run (default: {BLOCKS})",
    )
    add(
        "--scanner",
        dest="experiment",
        type=Path,
        metavar="EXPERIMENT",
        help="act as the scanner for a rehearsal of this TOML file",
    )
    add("--phantom", action="store_true", help="rehearse on a simulated head and networks")
    add(
        *_spellings("participant-label"),
        type=_explained(bids_label("sub")),
        metavar="LABEL",
        help="whose images to rehearse on (default: 01)",
    )
    add(
        "--speed",
        type=_explained(Number(float, 1)),
        metavar="X",
        help="scan X times as fast, and wait for each task (default: 1)",
    )
    add("--faults", action="store_true", help="export some volumes wrongly, and jolt the head")


def _spellings(name: str) -> tuple[str, str]:
    return f"--{name}", f"--{name.replace('-', '_')}"


def _run(given: dict[str, Any]) -> None:
    from rest2task_app.adaptive.live.run import Request, run

    run(Request(**given))


def _analyze(given: dict[str, Any]) -> None:
    from rest2task_app.adaptive.analysis.analyze import Request, analyze

    analyze(Request(**given))


def _simulate(given: dict[str, Any]) -> None:
    scanner = "experiment" in given
    for name, flag in (COMPARING if scanner else REHEARSING).items():
        if name in given:
            raise UsageError(f"{flag} {'does not go with' if scanner else 'needs'} --scanner.")
    if scanner:
        from rest2task_app.adaptive.simulation.scanner import Rehearsal, rehearse

        rehearse(Rehearsal(**given))
    else:
        from rest2task_app.adaptive.simulation.compare import Comparison, compare

        output_dir = given.pop("output_dir")
        compare(Comparison(**given), output_dir)


def _explained(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Have argparse show a parser's own message."""

    def checked(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(error) from error

    return checked
