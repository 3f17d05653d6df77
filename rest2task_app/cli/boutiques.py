"""A Boutiques descriptor, made from the table of options, for platforms that launch BIDS Apps."""

import math
from typing import Any

from rest2task_app import __version__
from rest2task_app.option_types import Choice, Number, path
from rest2task_app.options import OPTIONS, SECTIONS, Option
from rest2task_app.settings import STEPS

DESCRIPTION = "Predict a person's task-fMRI activation maps from their resting scan."
POSITIONAL = {
    "bids_dir": "fMRIPrep or XCP-D output, or a raw dataset that has it in derivatives/",
    "output_dir": "where results go",
    "level": "participant predicts; group trains, evaluates and analyses",
}
CREATED = ("output_dir", "work_dir")  # a File of Boutiques has to exist before the run
FAILURES = {
    2: "The call is wrong.",
    65: "An input was refused. At participant level the other people were finished.",
    74: "The machine lacks disk space, memory or workers.",
    130: "The run was interrupted. The same command resumes it.",
}
OUTPUTS = (
    ("derivative", "", "The BIDS derivative, with each person's maps and report"),
    ("models", "/models", "The trained models"),
    ("tables", "/group", "The tables of the group level"),
    ("group_report", "/group.html", "The report of the group level"),
)


def descriptor() -> dict[str, Any]:
    """Describe the command. Positional arguments come first, as a list option would swallow them."""
    parsers: dict[str, Any] = {"level": Choice(tuple(STEPS))}
    inputs = [_input(name, text, parsers.get(name, path)) for name, text in POSITIONAL.items()]
    inputs += map(_option, OPTIONS.values())
    groups = {title: [option.name for option in options] for title, options in SECTIONS.items()}
    return {
        "schema-version": "0.5",
        "name": "rest2task",
        "tool-version": __version__,
        "description": DESCRIPTION,
        "command-line": " ".join(["rest2task", *(entry["value-key"] for entry in inputs)]),
        "inputs": inputs,
        "groups": [
            {"id": f"group_{number}", "name": title, "members": members}
            for number, (title, members) in enumerate(groups.items())
        ],
        "output-files": [
            {"id": name, "name": text, "path-template": f"[OUTPUT_DIR]{at}", "optional": bool(at)}
            for name, at, text in OUTPUTS
        ],
        "error-codes": [{"code": code, "description": text} for code, text in FAILURES.items()],
        "tags": {"domain": ["neuroinformatics", "fmri"], "application-type": "bids-app"},
    }


def _option(option: Option) -> dict[str, Any]:
    """A default stays in the description: Boutiques would pass a `default-value` in every call,
    also at the level that refuses the option."""
    entry = _input(option.name, option.help, option.parse)
    entry |= {"optional": True, "command-line-flag": option.flags[-1]}
    if option.many:
        entry |= {"list": True, "min-list-entries": 1}
    return entry if option.metavar else entry | {"type": "Flag"}


def _input(name: str, description: str, parse: object) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "id": name,
        "name": name.replace("_", " ").capitalize(),
        "description": description,
        "value-key": f"[{name.upper()}]",
        "optional": False,
        "type": "File" if parse is path and name not in CREATED else "String",
    }
    if isinstance(parse, Choice):
        entry["value-choices"] = list(parse.words)
    if isinstance(parse, Number):
        entry |= {"type": "Number", "integer": parse.kind is int, "minimum": parse.low}
        entry |= {"maximum": parse.high} if parse.high < math.inf else {}
    return entry
