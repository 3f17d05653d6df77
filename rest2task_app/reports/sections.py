"""The analyses' sections of the group report and the methods text, which outlive a later call.

Each lies between two comments. Users' text is escaped, so it cannot imitate them.
"""

import re

from markupsafe import Markup

from rest2task_app import __version__

OPENING = f"The analysis used rest2task {__version__}.\n"  # of a methods text with nothing else
NAMES = ("traits", "fusion")
ANCHOR = re.compile(r'<section id="(sample|methods)">')  # the sections go before the first


def has_room(page: str) -> bool:
    return bool(ANCHOR.search(page))


def replaced(text: str, name: str, section: str) -> str:
    """An empty section removes the one that is there."""
    return _with(text, _found(text) | {name: section})


def carried(old: str, new: str) -> str:
    return _with(new, _found(old))


def notice(name: str, text: str) -> str:
    page = Markup('<section id="{}">\n<h2>{}</h2>\n<p class="notice">{}</p>\n</section>\n')
    return str(page.format(name, name.capitalize(), text))


def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(f"\n<!-- {name} -->\n(.*?)\n<!-- /{name} -->\n", re.DOTALL)


def _found(text: str) -> dict[str, str]:
    return {name: match[1] for name in NAMES if (match := _pattern(name).search(text))}


def _with(text: str, found: dict[str, str]) -> str:
    for name in NAMES:
        text = _pattern(name).sub("", text)
    at = match.start() if (match := ANCHOR.search(text)) else len(text)
    parts = (f"\n<!-- {n} -->\n{found[n]}\n<!-- /{n} -->\n" for n in NAMES if found.get(n))
    return "".join([text[:at], *parts, text[at:]])
