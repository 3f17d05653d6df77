"""A Boutiques descriptor, made from the parser, for platforms that launch BIDS Apps."""

import argparse
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rest2task_app import __version__
from rest2task_app.option_types import Number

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


class PrintDescriptor(argparse.Action):
    """Print the descriptor and exit, as `--version` does."""

    def __init__(self, option_strings: Sequence[str], dest: str, help: str | None = None) -> None:
        super().__init__(option_strings, dest, nargs=0, default=argparse.SUPPRESS, help=help)

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(json.dumps(descriptor(parser), indent=2))
        parser.exit()


def descriptor(parser: argparse.ArgumentParser) -> dict[str, Any]:
    """Options that only print something are left out. Positional arguments come first, as a
    list option would swallow them."""
    actions = [action for action in parser._actions if action.default != argparse.SUPPRESS]
    inputs = [_input(a) for a in sorted(actions, key=lambda a: bool(a.option_strings))]
    return {
        "schema-version": "0.5",
        "name": parser.prog,
        "tool-version": __version__,
        "description": parser.description,
        "command-line": " ".join([parser.prog, *(entry["value-key"] for entry in inputs)]),
        "inputs": inputs,
        "groups": [
            {"id": f"group_{number}", "name": group.title, "members": members}
            for number, group in enumerate(parser._action_groups)
            if (members := [a.dest for a in group._group_actions if a in actions])
        ],
        "output-files": [
            {
                "id": name,
                "name": text,
                "path-template": f"[OUTPUT_DIR]{inside}",
                "optional": bool(inside),
            }
            for name, inside, text in OUTPUTS
        ],
        "error-codes": [{"code": code, "description": text} for code, text in FAILURES.items()],
        "tags": {"domain": ["neuroinformatics", "fmri"], "application-type": "bids-app"},
    }


def _input(action: argparse.Action) -> dict[str, Any]:
    """A default stays in the description: Boutiques would pass a `default-value` in every call,
    also at the level that refuses the option."""
    entry = {
        "id": action.dest,
        "name": action.dest.replace("_", " ").capitalize(),
        "description": (action.help or "") % vars(action),
        "value-key": f"[{action.dest.upper()}]",
        "optional": not action.required,
        **_type(action),
    }
    if action.option_strings:
        entry["command-line-flag"] = max(action.option_strings, key=len)
    if action.nargs == "+":
        entry |= {"list": True, "min-list-entries": 1}
    if action.choices:
        entry["value-choices"] = list(dict.fromkeys(action.choices))
    return entry


def _type(action: argparse.Action) -> dict[str, Any]:
    if action.nargs == 0:
        return {"type": "Flag"}
    if isinstance(number := action.type, Number):
        most = {"maximum": number.high} if number.high < math.inf else {}
        return {"type": "Number", "integer": number.kind is int, "minimum": number.low, **most}
    return {"type": "File" if action.type is Path and action.dest not in CREATED else "String"}
