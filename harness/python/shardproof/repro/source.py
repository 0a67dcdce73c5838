"""Python source as small trees, so that the ranks' code can be merged and long lines wrapped.

The script has one function for all ranks. Its code is first made for each rank, and `merge_lines`
then leaves a choice by `rank` only where they differ.
"""

from __future__ import annotations

import keyword
import math
import textwrap
from dataclasses import dataclass, replace
from typing import Any, Iterable, Mapping, Sequence, Union

WIDTH = 100
INDENT = "    "


class Constant(str):
    """An expression that every rank can evaluate, so that it can be an item of `[a, b][rank]`."""


@dataclass(frozen=True)
class Group:
    """Items between brackets. If they do not fit on a line, each gets its own."""

    open: str
    items: tuple[Expr, ...]
    close: str
    separator: str = ","


@dataclass(frozen=True)
class Chain:
    """Parts that follow each other directly, such as a key and its value."""

    parts: tuple[Expr, ...]


Expr = Union[str, Group, Chain]


@dataclass(frozen=True)
class Line:
    code: Expr
    depth: int = 0
    # Marks the lines at which the script is meant to fail: "call", or the kind of a check.
    role: str = ""


def chain(*parts: Expr) -> Chain:
    return Chain(parts)


def assign(target: str, value: Expr, role: str = "") -> Line:
    return Line(chain(f"{target} = ", value), role=role)


def is_identifier(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def call(function: str, /, *arguments: Expr, **keywords: Expr) -> Group:
    named = [
        chain(f"{key}=", value)
        if is_identifier(key)
        else chain(f"**{{{literal(key)}: ", value, "}")
        for key, value in keywords.items()
    ]
    return Group(f"{function}(", (*arguments, *named), ")")


def list_of(items: Iterable[Expr]) -> Group:
    return Group("[", tuple(items), "]")


def tuple_of(items: Iterable[Expr]) -> Group:
    listed = tuple(items)
    return Group("(", listed, ",)" if len(listed) == 1 else ")")


def dict_of(pairs: Iterable[tuple[Any, Expr]]) -> Group:
    return Group("{", tuple(chain(f"{literal(key)}: ", value) for key, value in pairs), "}")


def literal(value: Any) -> Constant:
    """Returns the source of a plain value. All text from a scenario must pass through here."""
    if isinstance(value, float) and not math.isfinite(value):
        return Constant(f'{"-" * (math.copysign(1, value) < 0)}float("{abs(value)}")')
    if isinstance(value, dict):
        return Constant(flat(dict_of((key, literal(item)) for key, item in value.items())))
    if isinstance(value, (list, tuple)):
        return Constant(
            flat((list_of if isinstance(value, list) else tuple_of)(map(literal, value)))
        )
    text = repr(value)
    is_simple = isinstance(value, (str, bytes)) and text.count("'") == 2 and '"' not in text
    return Constant(text.replace("'", '"') if is_simple else text)


def indented(header: Expr, lines: Sequence[Line], role: str = "") -> list[Line]:
    return [Line(header, role=role), *(replace(line, depth=line.depth + 1) for line in lines)]


def on_ranks(ranks: Sequence[int]) -> str:
    return f"rank == {ranks[0]}" if len(ranks) == 1 else f"rank in {tuple(ranks)}"


def _outline(expr: Expr) -> Any:
    """Returns something that is equal for expressions that can be merged part by part."""
    if isinstance(expr, Chain):
        fixed = [p if isinstance(p, str) and not isinstance(p, Constant) else 0 for p in expr.parts]
        return tuple(fixed)
    if isinstance(expr, Group):
        # An item such as `key=value` is no expression, so there can be no choice between two.
        labels = tuple(_label(item) for item in expr.items)
        return expr.open, labels, expr.close
    return expr


def _label(item: Expr) -> Any:
    first = item.parts[0] if isinstance(item, Chain) else ""
    return first if isinstance(first, str) and first.endswith(("=", ": ")) else None


def _ranks_by(values: Mapping[int, Any]) -> dict[Any, list[int]]:
    ranks: dict[Any, list[int]] = {}
    for rank, value in values.items():
        ranks.setdefault(value, []).append(rank)
    return ranks


def _merge_all(parts: Mapping[int, Sequence[Expr]]) -> tuple[Expr, ...]:
    return tuple(merge(dict(zip(parts, column))) for column in zip(*parts.values()))


def merge(by_rank: Mapping[int, Any]) -> Expr:
    """Returns one expression that has each rank's own value on that rank."""
    choices = _ranks_by(by_rank)
    first: Expr = next(iter(choices))
    if len(choices) == 1:
        return first
    if len({_outline(each) for each in choices}) == 1:
        if isinstance(first, Group):
            return replace(first, items=_merge_all({r: each.items for r, each in by_rank.items()}))
        return Chain(_merge_all({rank: each.parts for rank, each in by_rank.items()}))
    if all(isinstance(each, Constant) for each in choices):
        is_dense = list(by_rank) == list(range(len(by_rank)))
        return chain(list_of(by_rank.values()) if is_dense else dict_of(by_rank.items()), "[rank]")
    *others, (last, _) = choices.items()
    branches = [chain(each, f" if {on_ranks(ranks)} else") for each, ranks in others]
    return Group("(", (*branches, last), ")", separator="")


def merge_lines(by_rank: Mapping[int, Sequence[Line]], ranks: int) -> list[Line]:
    """Returns statements under which each rank runs its own lines, and any other rank none."""
    outlines = {
        rank: tuple((line.depth, line.role, _outline(line.code)) for line in lines)
        for rank, lines in by_rank.items()
        if lines
    }
    merged: list[Line] = []
    for alike in _ranks_by(outlines).values():
        codes = _merge_all({rank: [line.code for line in by_rank[rank]] for rank in alike})
        lines = [replace(line, code=code) for line, code in zip(by_rank[alike[0]], codes)]
        merged += lines if len(alike) == ranks else indented(f"if {on_ranks(alike)}:", lines)
    return merged


def flat(expr: Expr) -> str:
    if isinstance(expr, Chain):
        return "".join(map(flat, expr.parts))
    if isinstance(expr, Group):
        return expr.open + f"{expr.separator} ".join(map(flat, expr.items)) + expr.close
    return expr


def _wrapped(expr: Expr, margin: str, taken: int) -> str:
    """`taken` is the number of columns that the line uses besides the expression."""
    text = flat(expr)
    if isinstance(expr, str) or taken + len(text) <= WIDTH:
        return text
    if isinstance(expr, Chain):
        texts = [flat(part) for part in expr.parts]
        nested = [i for i, part in enumerate(expr.parts) if not isinstance(part, str)]
        if nested:
            i = max(nested, key=lambda i: len(texts[i]))
            texts[i] = _wrapped(expr.parts[i], margin, taken + len(text) - len(texts[i]))
        return "".join(texts)
    inner = margin + INDENT
    items = [_wrapped(item, inner, len(inner) + 1) + expr.separator for item in expr.items]
    if all(" " not in item for item in items):  # Numbers, which can share their lines.
        room = max(WIDTH - len(inner), 20)
        items = textwrap.wrap(" ".join(items), room, break_long_words=False, break_on_hyphens=False)
    body = "".join(f"{inner}{item}\n" for item in items)
    return f"{expr.open}\n{body}{margin}{expr.close.lstrip(',')}"


def render(line: Line) -> str:
    margin = INDENT * line.depth
    return margin + _wrapped(line.code, margin, len(margin)) if line.code else ""
