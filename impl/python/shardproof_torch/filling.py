"""Runs an operation that may fill templates: a load, a send, a broadcast or a reshard."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

from . import _native
from .errors import Error
from .leaves import Leaves
from .operands import Agreement, Template
from .optimizer_entries import EntryMatcher, OutlineLeaves, find_optimizers

_LAYOUT_ADVICE = (
    "; a fresh optimizer's state dict does not say how its entries are sharded, so pass the "
    "optimizer itself, or its state from torch.distributed.checkpoint.state_dict.get_state_dict"
)


@dataclass
class Filling:
    """One rank's part in the operation. All ranks that take part must run theirs."""

    call: str
    group: _native.Group
    template: Template | None
    # Returns the result, on a rank that gets new tensors.
    operation: Callable[[], _native.Result | None]
    # Brings the source without its tensors' data. None if the operation has no way to.
    outline: Callable[[], _native.Result | None] | None = None
    strict: bool = True

    def run(self, leaves: Leaves | None = None) -> Any:
        """Returns the filled template, or the new state, which `leaves` helps to make.

        If keys do not match, or need not, the optimizers' entries are first made to match.
        """
        if self.outline is None:
            result = self._attempt()
        elif not self.strict:
            result = self._with_matched_optimizers(self.outline, None)
        else:
            try:
                result = self._attempt()
            except Error as refusal:
                if refusal.kind not in ("missing_key", "unexpected_key"):
                    raise
                result = self._with_matched_optimizers(self.outline, refusal)
        with Agreement(self.group, self.call, "finishing"):
            if self.template:
                return self.template.finish()
            return result.to_python(leaves or Leaves()) if result else None

    def _attempt(self) -> _native.Result | None:
        try:
            return self.operation()
        finally:
            if self.template:
                self.template.state.count_wrappers_as_modified()

    def _with_matched_optimizers(
        self, outline: Callable[[], _native.Result | None], refusal: Error | None
    ) -> _native.Result | None:
        template = self.template
        with Agreement(self.group, self.call, "finding optimizers") as found:
            optimizers = list(find_optimizers(template.root, template.leaves)) if template else []
            found.note = b"+" if optimizers else b""
        has_outline, source = False, None
        if found.note:
            try:
                has_outline, source = True, outline()
            except Error as error:  # Damage, for one, may lie in a part that nobody wants.
                if error.kind in ("peer_lost", "timeout"):
                    raise
        if not has_outline:
            if refusal:
                raise refusal
            return self._attempt()
        matcher = None
        try:
            with Agreement(self.group, self.call, "matching optimizers"):
                if template and source and optimizers:
                    leaves = OutlineLeaves()
                    tree = source.to_python(leaves)
                    is_sharded = leaves.has_sharded or bool(template.state.sharded_paths())
                    matcher = EntryMatcher(template.leaves, tree, is_sharded, self.strict)
                    for path, optimizer in optimizers:
                        matcher.match(path, optimizer)
                    template.read_again()
            result = self._attempt()
        except Error as error:
            if matcher:
                matcher.undo()
                if matcher.lacks_layouts and error.kind == "unexpected_key":
                    raise Error(f"{error}{_LAYOUT_ADVICE}", error.kind) from None
            raise error from None
        if matcher:
            matcher.leave_empty_entries()
        return result
