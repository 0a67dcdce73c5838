"""The plan: a failed case as the model sees it, which harness/repro/plan.cpp writes as JSON.

`steps` runs from the start of the case, which is a step "restart" with the number 0, to the step
that failed. Each step has the `states` that each rank must hold after it, and each rank's `calls`
in the form of docs/protocol.md, with the `refusal` that the model requires. A state has a `tree` in
the protocol's form and its `tensors`, whose values are positions in the plan's `contents`.

`outcomes` has the states after the failed step once for each way in which the case's interrupted
saves can have turned out. `problems` is what the run found wrong with that step.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Dict, Iterator, Tuple, Union

from ..rank import trees

Json = Dict[str, Any]
Keys = Tuple[Union[int, str], ...]


class Unscriptable(Exception):
    """No script can show this failure. The message says why, as a clause for the user."""


@dataclass(frozen=True)
class Style:
    """The choices that make a script either easier to read or more like the case's own run."""

    # Use the run's own values, and start each rank as a new interpreter with poisoned memory.
    is_faithful: bool = False
    # A fault at the creation of a file goes by the name that the run saw, and not by a count.
    names_file: bool = False
    # If set, a fault at a file call strikes when a file would grow beyond this many bytes.
    write_limit: int | None = None


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor leaf of a tree. Tied leaves are the same object."""

    json: Json


def tree_of(state: Json) -> Any:
    return trees.decode(state["tree"], [Tensor(each) for each in state["tensors"]])


def is_container(node: Any) -> bool:
    """A list or tuple with no tensor or dict inside is a leaf, as in the model."""
    if isinstance(node, (list, tuple)):
        return any(isinstance(item, Tensor) or is_container(item) for item in node)
    return isinstance(node, dict)


def items_of(node: Any) -> Iterator[tuple[Any, Any]]:
    return iter(node.items()) if isinstance(node, dict) else enumerate(node)


def nodes_of(node: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yields every container and leaf with its keys, parents first."""
    yield keys, node
    if is_container(node):
        for key, item in items_of(node):
            yield from nodes_of(item, (*keys, key))


def leaves_of(tree: Any) -> list[tuple[Keys, Any]]:
    return [(keys, node) for keys, node in nodes_of(tree) if not is_container(node)]


def tensors_of(tree: Any) -> list[tuple[Keys, Tensor]]:
    return [(keys, leaf) for keys, leaf in nodes_of(tree) if isinstance(leaf, Tensor)]


def path_of(keys: Keys) -> str:
    """Returns the path as a finding has it."""
    return "/".join(map(str, keys))


def nearest_node(tree: Any, path: str) -> tuple[Keys, Any]:
    """Returns the node at a finding's path, or else the deepest one above that path."""
    above = [
        (keys, node)
        for keys, node in nodes_of(tree)
        if not keys or f"{path}/".startswith(f"{path_of(keys)}/")
    ]
    return max(above, key=lambda found: len(path_of(found[0])))


def read_plan(file: Path) -> Json:
    """A rank that raises, hangs or crashes may leave wrong states, which are not the failure."""
    plan: Json = json.loads(file.read_bytes())
    if plan["verdict"] != "wrong":
        own = [p for p in plan["problems"] if not (p["state"] or p["text"].endswith("were:"))]
        plan["problems"] = own or plan["problems"]
    return plan


def has_problem(plan: Json, words: str) -> bool:
    return any(words in problem["text"] for problem in plan["problems"])


def stalls(plan: Json) -> bool:
    """Returns whether the failure is that a rank waits in vain."""
    return plan["verdict"] == "hang" or all(problem["lost_peer"] for problem in plan["problems"])


def calls_of(step: Json) -> list[Json]:
    return [call for calls in step.get("calls", []) for call in calls]
