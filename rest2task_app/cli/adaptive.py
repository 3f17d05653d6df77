"""The `rest2task-adaptive` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rest2task_app import __version__
from rest2task_app.adaptive.choices import BLOCKS, COMPARED, SNRS, STRATEGIES
from rest2task_app.cli.main import exit_status
from rest2task_app.cli.parser import add_options, hyphenated
from rest2task_app.errors import UsageError
from rest2task_app.option_types import Choice, Number, bids_label, path
from rest2task_app.options import Option

PORT = 8642
ABOUT = {
    "run": "follow a scan, and choose each next task",
    "analyze": "analyse the runs of a group",
    "simulate": "compare strategies, or act as the scanner",
}
POSITIONAL = {
    "run": {
        "experiment": "TOML file of networks, timing and tasks",
        "watch_dir": "where the scanner exports its volumes",
        "output_dir": "where tasks, the log and results go",
    },
    "analyze": {
        "runs_dir": "the OUTPUT_DIR of the runs",
        "output_dir": "where results go; it may be RUNS_DIR",
    },
    "simulate": {"output_dir": "where summary.tsv, or the rehearsal, goes"},
}
# fmt: off
COMMON = (
    Option("--random-seed N", "seed of the random numbers (default: 0)", Number(int, 0)),
    Option("-v --verbose", "report progress"),
)
COMPARING = (
    Option("--runs N", "simulated participants at each SNR (default: 400)", Number(int, 1, 10**6)),
    Option("--strategy NAME ...", f"any of {', '.join(STRATEGIES)} (default: {' '.join(COMPARED)})",
           Choice(STRATEGIES), "strategies"),
    Option("--snr X ...", "SD of the tasks' contrasts over that of a block's error "
           f"(default: {' '.join(f'{x:g}' for x in SNRS)})", Number(float, 0.01, 100), "snrs"),
    Option("--blocks N", f"blocks in each run (default: {BLOCKS})", Number(int, 3, 60)),
)
REHEARSING = (
    Option("--scanner EXPERIMENT", "act as the scanner for a rehearsal of this TOML file", path, "experiment"),
    Option("--phantom", "rehearse on a simulated head and networks"),
    Option("--participant-label LABEL", "whose images to rehearse on (default: 01)", bids_label("sub")),
    Option("--speed X", "scan X times as fast, and wait for each task (default: 1)", Number(float, 1)),
    Option("--faults", "add missing, late and damaged volumes, and a jolt of the head"),
)
OPTIONS = {
    "run": (
        Option("--participant-label LABEL", "the participant (required)", bids_label("sub")),
        Option("--session-label LABEL", "the session", bids_label("ses")),
        Option("--run-index N", "the run's number (default: 1)", Number(int, 1)),
        Option("--existing", "also take the volumes that are in WATCH_DIR already"),
        Option("--dry-run", "check the experiment and its images, and write nothing"),
        Option("--port N", f"port of the operator's page on 127.0.0.1; 0 picks a free one (default: {PORT})",
               Number(int, 0, 65535)),
    ),
    "analyze": (
        Option("--participant-label LABEL ...", "analyse only these participants", bids_label("sub")),
        Option("--task-id LABEL", "analyse only the experiment with this label", bids_label("task")),
        Option("--pool LABEL ...", "add the runs of these experiments, which have the same tasks", bids_label("task")),
        Option("--exclude-motion", "leave out runs that are outliers in head motion, by Grubbs' test"),
        Option("--permutations N", "largest number of sign flips in the permutation tests (default: 1024)",
               Number(int, 20, 10**6)),
    ),
    "simulate": (*COMPARING, *REHEARSING),
}
# fmt: on


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    words = vars(build_parser().parse_args(hyphenated(argv)))
    command, verbose = words["command"], words.pop("verbose")

    def work() -> None:
        given = {name: words[name] for name in POSITIONAL[command]}
        options = (option for option in (*OPTIONS[command], *COMMON) if words.get(option.name))
        given |= {option.target: option.value(words[option.name]) for option in options}
        {"run": _run, "analyze": _analyze, "simulate": _simulate}[command](given)

    return exit_status(work, verbose)


def build_parser() -> argparse.ArgumentParser:
    """Make the parser of all three commands."""
    about = "Choose the next task while the participant is in the scanner."
    parser = argparse.ArgumentParser("rest2task-adaptive", description=about, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"rest2task {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="|".join(ABOUT))
    for name, about in ABOUT.items():
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        for argument, text in POSITIONAL[name].items():
            command.add_argument(argument, type=Path, metavar=argument.upper(), help=text)
        add_options(command, (*OPTIONS[name], *COMMON))
    return parser


def _run(given: dict[str, Any]) -> None:
    from rest2task_app.adaptive.live.run import Request, run

    given.setdefault("port", PORT)
    if "participant_label" not in given:
        raise UsageError("the following arguments are required: --participant-label")
    run(Request(**given))


def _analyze(given: dict[str, Any]) -> None:
    from rest2task_app.adaptive.analysis.analyze import Request, analyze

    analyze(Request(**given))


def _simulate(given: dict[str, Any]) -> None:
    scanner = "experiment" in given
    for option in COMPARING if scanner else REHEARSING:
        if option.target in given:
            verb = "does not go with" if scanner else "needs"
            raise UsageError(f"{option.flags[-1]} {verb} --scanner.")
    if scanner:
        from rest2task_app.adaptive.simulation.scanner import Rehearsal, rehearse

        rehearse(Rehearsal(**given))
    else:
        from rest2task_app.adaptive.simulation.compare import Comparison, compare

        output_dir = given.pop("output_dir")
        compare(Comparison(**given), output_dir)
