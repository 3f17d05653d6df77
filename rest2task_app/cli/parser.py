"""The command line of `rest2task`. It only sorts the words; `arguments.py` checks their values."""

import argparse
import json
import re
from collections.abc import Sequence
from typing import Any

from rest2task_app import __version__
from rest2task_app.cli.boutiques import DESCRIPTION, POSITIONAL, descriptor
from rest2task_app.options import SECTIONS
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
    parser.add_argument(
        "--bids-exec-spec",
        action=PrintDescriptor,
        nargs=0,
        default=argparse.SUPPRESS,
        help="print a Boutiques descriptor of this command",
    )
    for title, options in SECTIONS.items():
        group = parser.add_argument_group(title)
        for option in options:
            kind: dict[str, Any] = (
                {"metavar": option.metavar} if option.metavar else {"action": "store_true"}
            )
            if option.many:
                kind |= {"nargs": "+", "action": "extend"}
            group.add_argument(*option.flags, help=option.help, **kind)
    return parser


def parse_arguments(argv: Sequence[str]) -> dict[str, Any]:
    """Return the text of each argument by name. Options may have underscores, as in fMRIPrep."""
    words = [re.sub(r"^--[^=]+", lambda flag: flag[0].replace("_", "-"), word) for word in argv]
    return vars(build_parser().parse_args(words))
