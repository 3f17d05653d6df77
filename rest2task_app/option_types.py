"""Parsers of option values. Each takes text, and raises `ValueError` with what is wrong."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rest2task_app.settings import DERIVATIVE_NAMES, FUNCTION_NAMES


@dataclass(frozen=True)
class Number:
    """A finite number between two bounds, which are allowed."""

    kind: type[int] | type[float]
    low: float
    high: float = math.inf

    def __call__(self, text: str) -> float:
        try:
            value = self.kind(text)
        except ValueError:
            raise ValueError(f"invalid number value: '{text}'") from None
        if not (math.isfinite(value) and self.low <= value <= self.high):
            most = f" and at most {self.high}" if self.high < math.inf else ""
            raise ValueError(f"must be at least {self.low}{most}")
        return value


@dataclass(frozen=True)
class Choice:
    """One of some words."""

    words: tuple[str, ...]

    def __call__(self, text: str) -> str:
        if text not in self.words:
            raise ValueError(f"invalid choice: '{text}' (choose from {', '.join(self.words)})")
        return text


def bids_label(key: str) -> Callable[[str], str]:
    """Make a parser of an entity's value, with or without its key, such as `sub-`."""

    def parse(text: str) -> str:
        label = text.strip().removeprefix(f"{key}-")
        if not re.fullmatch(r"[A-Za-z0-9+]+", label):
            raise ValueError(f"'{text}' is no BIDS label: use letters and digits")
        return label

    return parse


def session_pair(text: str) -> tuple[str, str]:
    """Parse REST=TASK, the labels of two sessions."""
    rest, separator, task = text.partition("=")
    if not separator:
        raise ValueError(f"'{text}' is not REST=TASK, the labels of two sessions")
    return bids_label("ses")(rest), bids_label("ses")(task)


def path(text: str) -> Path:
    """Make a path absolute, since workers on a cluster have another working directory."""
    return Path(text).expanduser().absolute()


def function(text: str) -> str | Path:
    """Parse the name of a built-in function, or the path of a file that defines one."""
    if text.lower().endswith(".toml"):
        return path(text)
    if text.lower() not in FUNCTION_NAMES:
        raise ValueError(f"'{text}' is neither a .toml file nor one of {', '.join(FUNCTION_NAMES)}")
    return text.lower()


def derivative(text: str) -> tuple[str, Path]:
    """Parse NAME=DIR."""
    name, _, folder = text.partition("=")
    if name not in DERIVATIVE_NAMES or not folder:
        raise ValueError(f"'{text}' is not NAME=DIR with NAME one of {', '.join(DERIVATIVE_NAMES)}")
    return name, path(folder)


def device(text: str) -> str:
    """Parse the name of a torch device."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", text):
        raise ValueError(f"'{text}' is not cpu, cuda or cuda:N")
    return text
