"""What the writers of a script share while they write one stage.

A stage is one set of processes: the part of a case between two restarts. It becomes one function.
"""

from __future__ import annotations

import re
from typing import Any, Callable, Iterable, Sequence

from ..rank import trees
from .names import Names
from .plan import Json, Style
from .source import Expr, Line, flat, literal, merge_lines
from .states import States
from .values import Values


def in_folder(name: str) -> str:
    """Returns an expression for the path of that name in the script's temporary folder."""
    if re.fullmatch(r"[\w./-]+", name, re.ASCII):
        return f'f"{{folder}}/{name}"'
    return f"os.path.join(folder, {literal(name)})"


class Stage:
    def __init__(
        self, plan: Json, steps: Sequence[Json], style: Style, names: Names, values: Values
    ) -> None:
        self.plan, self.style, self.names, self.values = plan, style, names, values
        self.start, *self.steps = steps
        self.ranks: int = self.start["ranks"]
        self.members: list[int] = self.start["members"]
        self.is_pytorch = self.start.get("module") == "pytorch"
        self.jobs = {job["name"]: job for job in self.start["jobs"]}
        self.is_async = any(step["saves_in_flight"] for step in self.steps)
        # An async save uses its group in the background, so the mesh needs another one.
        self.has_group = not self.is_pytorch or self.is_async or len(self.members) < self.ranks
        self.states = States(values, names)
        self.states.members = self.members
        self.states.group = self.group_option("group")
        self.held = [set(states) for states in self.start["states"]]  # Before the present step.
        self.used: set[str] = set()  # The states and jobs that the statements refer to.
        self.lines: list[Line] = []

    def variable(self, name: str) -> str:
        self.used.add(name)
        return self.names.of(("state", name), name)

    def state_of(self, name: str) -> str:
        """Returns an expression for a state, or for the state of a job."""
        return self.variable(name) + ".state_dict()" * (name in self.jobs)

    def group_option(self, keyword: str) -> dict[str, Expr]:
        return {keyword: "group"} if self.has_group else {}

    def step_before(self, step: Json) -> Json:
        before: Json = self.plan["steps"][step["number"] - 1]
        return before

    def is_last(self, step: Json) -> bool:
        return step is self.plan["steps"][-1]

    @staticmethod
    def options_of(step: Json) -> dict[str, Any]:
        return dict(trees.decode(step["options"])) if "options" in step else {}

    def write(self, code: Expr) -> None:
        """Adds a statement for all ranks."""
        self.lines.append(Line(code))

    def write_on(self, ranks: Iterable[int], lines: Sequence[Line]) -> None:
        self.write_each(lambda rank: lines, ranks)

    def write_each(
        self, lines_of: Callable[[int], Sequence[Line]], ranks: Iterable[int] | None = None
    ) -> None:
        """Adds each rank's own statements, by default for the members."""
        by_rank = {rank: lines_of(rank) for rank in (self.members if ranks is None else ranks)}
        lines = merge_lines(by_rank, self.ranks)
        outer = [line for line in self.lines if line.depth == 0]
        is_branch = bool(lines) and flat(lines[0].code).startswith("if rank ")
        self.lines += lines[1:] if is_branch and outer[-1:] == lines[:1] else lines

    def write_barrier(self) -> None:
        if self.ranks > 1 and not (self.lines and self.lines[-1] == Line("barrier.wait()")):
            self.write("barrier.wait()")
