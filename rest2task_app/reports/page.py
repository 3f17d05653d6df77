"""Fill a template. Every value is escaped, and a page may load nothing from outside itself."""

import base64
import hashlib
import re
from functools import cache
from importlib import resources

import jinja2
import pandas as pd
from markupsafe import Markup

from rest2task_app import __version__
from rest2task_app.settings import BASELINE, RETEST

MISSING = "n/a"
NAMES = {BASELINE: "group mean", RETEST: "retest"}


def method_name(method: str) -> str:
    """Spell a method as reports do."""
    return NAMES.get(method, method)


def number(value: float | None, form: str = ".3f") -> str:
    """With a true minus sign, and none before a 0."""
    if value is None or pd.isna(value):
        return MISSING
    return format(value, re.sub(r"^\+?", r"\g<0>z", form)).replace("-", "\N{MINUS SIGN}")


def chance(value: float | None) -> str:
    """Spell a probability, which is never quite 0 or 100%."""
    if value is None or 0.01 <= value <= 0.99:
        return number(value, ".0%")
    return "over 99%" if value > 0.99 else "under 1%"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else number(p)


def css_text(text: str) -> str:
    """For a CSS string, where HTML's escapes do not count. A date stays as it is written."""
    return re.sub(r"[^0-9A-Za-z-]", lambda letter: f"\\{ord(letter[0]):06x}", text)


def blocks(markdown: str) -> list[tuple[str, list[str]]]:
    """The headings, lists and paragraphs of a methods text, each with its lines."""
    parsed = []
    for block in filter(None, map(str.strip, markdown.split("\n\n"))):
        kind = {"##": "heading", "- ": "list"}.get(block[:2], "paragraph")
        lines = [line.removeprefix("## ").removeprefix("- ") for line in block.splitlines()]
        parsed.append((kind, lines))
    return parsed


def render(template: str, script: str | None = None, **values: object) -> str:
    """Fill a template of `templates/`. `script` names the file there that the page may run."""
    code = _asset(script) if script else Markup()
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    shared = {"version": __version__, "style": _asset("report.css")}
    return _environment().get_template(template).render(values | shared, script=code, digest=digest)


@cache
def _environment() -> jinja2.Environment:
    """One for all pages, so that a template is compiled only once."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__.rpartition(".")[0]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "p": p_value, "method": method_name}
    environment.filters |= {"blocks": blocks, "css": css_text, "chance": chance}
    environment.tests["known"] = pd.notna
    return environment


def _asset(name: str) -> Markup:
    return Markup((resources.files(__package__) / "templates" / name).read_text("utf-8"))
