"""The command line of `rest2task`. It only sorts the words; `arguments.py` checks their values."""

import argparse
import json
import re
import sys
from argparse import SUPPRESS
from collections.abc import Sequence
from typing import Any

from rest2task_app import __version__
from rest2task_app.cli.boutiques import DESCRIPTION, POSITIONAL, descriptor
from rest2task_app.options import SECTIONS, Option
from rest2task_app.settings import STEPS


class PrintDescriptor(argparse.Action):
    """Print the Boutiques descriptor and exit, as `--version` does."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(json.dumps(descriptor(), indent=2))
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Make the parser from the table of options."""
    parser = argparse.ArgumentParser("rest2task", description=DESCRIPTION, allow_abbrev=False)
    for name in ("bids_dir", "output_dir"):
        parser.add_argument(name, metavar=name.upper(), help=POSITIONAL[name])
    parser.add_argument("level", choices=STEPS, help=POSITIONAL["level"])
    parser.add_argument("--version", action="version", version=f"rest2task {__version__}")
    about = "print a Boutiques descriptor of this command"
    parser.add_argument(
        "--bids-exec-spec", action=PrintDescriptor, nargs=0, default=SUPPRESS, help=about
    )
    for title, options in SECTIONS.items():
        add_options(parser.add_argument_group(title), options)
    return parser


def add_options(parser: argparse._ActionsContainer, options: Sequence[Option]) -> None:
    """Declare options to a parser, which will leave their values as text."""
    for option in options:
        kind: dict[str, Any] = {"metavar": option.metavar}
        kind |= {"nargs": "+", "action": "extend"} if option.many else {}
        kind = kind if option.metavar else {"action": "store_true"}
        parser.add_argument(*option.flags, help=option.help, **kind)


def hyphenated(argv: Sequence[str] | None) -> list[str]:
    """Return a command's words. Options may be spelled with underscores, as in fMRIPrep."""
    words = sys.argv[1:] if argv is None else argv
    return [re.sub(r"^--[^=]+", lambda flag: flag[0].replace("_", "-"), word) for word in words]


def parse_arguments(argv: Sequence[str] | None) -> dict[str, Any]:
    """Return the text of each argument, by name."""
    return vars(build_parser().parse_args(hyphenated(argv)))
