"""Runs an operation that may fill templates: a load, a send or a broadcast."""

from __future__ import annotations

from typing import Any, Callable

from . import _native
from .errors import Error
from .operands import Agreement, Template
from .optimizer_entries import Changes, OutlineLeaves, find_optimizers, follow_source


def _attempt(template: Template | None, operation: Callable[[], Any]) -> Any:
    try:
        return operation()
    finally:
        if template:
            template.state.count_wrappers_as_modified()


def fill(
    template: Template | None,
    group: _native.Group,
    operation: Callable[[], Any],
    outline: Callable[[], _native.Result | None],
) -> Any:
    """Returns the filled template or, on a rank that has none, what `operation` returns.

    If keys do not match, and any rank's template has an optimizer's state, all ranks run `outline`,
    which brings the source without its tensors' data. Then they try once more.
    """
    try:
        result = _attempt(template, operation)
    except Error as refusal:
        if refusal.kind not in ("missing_key", "unexpected_key"):
            raise
        with Agreement(group, "finding optimizers") as found:
            optimizers = list(find_optimizers(template.root, template.leaves)) if template else []
            found.note = b"+" if optimizers else b""
        if not found.note:
            raise
        try:
            source = outline()
        except Error as error:
            raise (error if error.kind in ("peer_lost", "timeout") else refusal) from None
        changes = Changes()
        try:
            with Agreement(group, "matching optimizers"):
                if template and source and optimizers:
                    leaves = OutlineLeaves()
                    tree = source.to_python(leaves)
                    adds_tensors = not leaves.has_sharded and not template.is_sharded()
                    for path, optimizer in optimizers:
                        follow_source(optimizer, path, tree, adds_tensors, changes)
                    template.read_again()
            result = _attempt(template, operation)
        except Error as error:
            changes.undo()
            raise error from None
    return template.finish() if template else result
