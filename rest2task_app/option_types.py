"""Option values whose limits both the parser and the Boutiques descriptor read."""

import argparse
import math
import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Number:
    """An argparse type for a finite number between two bounds, which are allowed."""

    kind: type[int] | type[float]
    low: float
    high: float = math.inf

    __name__ = "number"  # argparse calls a wrong value by this name

    def __call__(self, text: str) -> float:
        if not (math.isfinite(value := self.kind(text)) and self.low <= value <= self.high):
            most = f" and at most {self.high}" if self.high < math.inf else ""
            raise argparse.ArgumentTypeError(f"must be at least {self.low}{most}")
        return value


def bids_label(key: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9+]+", label := text.strip().removeprefix(f"{key}-")):
            raise argparse.ArgumentTypeError(f"'{text}' is no BIDS label: use letters and digits")
        return label

    return parse
