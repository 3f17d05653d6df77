"""A MkDocs hook that turns LaTeX into MathML, so that equations need no script and no network."""

import html
import re

from latex2mathml.converter import convert

# As pymdownx.arithmatex marks them: a div with \[...\], or a span with \(...\).
EQUATION = re.compile(r'<(div|span) class="arithmatex">\s*\\[\[(](.*?)\\[\])]\s*</\1>', re.DOTALL)


def on_page_content(content: str, **_: object) -> str:
    return EQUATION.sub(_as_mathml, content)


def _as_mathml(equation: re.Match[str]) -> str:
    tag, latex = equation.groups()
    return convert(html.unescape(latex), display="block" if tag == "div" else "inline")
