"""The queries of a stats model's `Filter`: comparisons, joined by and, or and not.

They are read here, since pandas would run any code that a model file put in one.
"""

import ast
import operator
import re
from functools import reduce
from typing import Any

import pandas as pd

from rest2task_app.bids.variables import Variables, as_text

COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
WORDS = {"&": " and ", "|": " or ", "~": " not "}
PARTS = (
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.Compare, ast.In, ast.NotIn),
    *(ast.Name, ast.Attribute, ast.Set, ast.Constant, ast.List, ast.Tuple, ast.Load, *COMPARISONS),
)


def parse_query(query: str) -> ast.expr:
    """Parse a query, or raise a ValueError. A name in backticks becomes a set of that text."""

    def respelled(match: re.Match[str]) -> str:
        return f"{{{match[1]!r}}}" if match[1] else WORDS.get(match[0], match[0])

    text = re.sub(r"""'[^']*'|"[^"]*"|`([^`]+)`|[&|~]""", respelled, query)
    unsupported = ValueError(
        "only comparisons are supported, joined by and, or and not, such as rt > 0.2 and hand == 'left'"
    )
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, RecursionError) as error:
        raise unsupported from error
    if not all(isinstance(node, PARTS) for node in ast.walk(tree)):
        raise unsupported
    return tree


def matching_rows(query: str, variables: Variables) -> pd.Series:
    """Mark the rows of which a query is true. A comparison with n/a is false."""
    try:
        return _truth(parse_query(query), variables)
    except (TypeError, ValueError) as error:
        raise variables.refusal(
            f"Filter cannot apply '{query}'. Compare columns of the events with numbers or quoted text."
        ) from error


def _truth(node: ast.expr, variables: Variables) -> pd.Series:
    if isinstance(node, ast.BoolOp):
        joined = operator.and_ if isinstance(node.op, ast.And) else operator.or_
        return reduce(joined, (_truth(part, variables) for part in node.values))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return ~_truth(node.operand, variables)
    if isinstance(node, ast.Compare):
        sides = [node.left, *node.comparators]
        steps = zip(sides, node.ops, sides[1:], strict=False)
        return reduce(operator.and_, (_compared(*step, variables) for step in steps))
    return _compared(node, ast.NotEq(), ast.Constant(0), variables)


def _compared(left: ast.expr, sign: ast.cmpop, right: ast.expr, variables: Variables) -> pd.Series:
    if isinstance(right, ast.List | ast.Tuple):
        equal = isinstance(sign, ast.In | ast.Eq)
        each = [
            _compared(left, ast.Eq() if equal else ast.NotEq(), e, variables) for e in right.elts
        ]
        return reduce(operator.or_ if equal else operator.and_, each)
    if type(sign) not in COMPARISONS:
        raise ValueError(sign)
    text = any(isinstance(s, ast.Constant) and isinstance(s.value, str) for s in (left, right))
    both = pd.DataFrame({"a": _side(left, text, variables), "b": _side(right, text, variables)})
    known = both.dropna()
    return COMPARISONS[type(sign)](known["a"], known["b"]).reindex(both.index, fill_value=False)


def _side(node: ast.expr, text: bool, variables: Variables) -> Any:
    if isinstance(node, ast.Constant | ast.UnaryOp):
        return ast.literal_eval(node)
    name = str(*ast.literal_eval(node)) if isinstance(node, ast.Set) else ast.unparse(node)
    (name,) = variables.require(name)
    if variables[name].dense:
        raise ValueError(name)
    if text:
        return variables[name].values.map(as_text, na_action="ignore")
    return variables.numeric(name).values
