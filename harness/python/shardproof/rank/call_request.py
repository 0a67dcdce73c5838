"""Parses the JSON of a `call` request into typed values."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

from . import trees
from .channel import Json
from .errors import Skip
from .job_operations import JOB_OPERATIONS
from .operations import OPERATIONS, Operation


@dataclass(frozen=True)
class Call:
    """A `call` request: an operation, and how to run and measure it."""

    operation: Operation
    timeout: float  # In seconds, for each wait on a peer.
    options: dict[str, Any] = field(default_factory=dict)  # The step's own, for this subject.
    gated: bool = False  # Whether to wait for the warden's signal, so that ranks start together.
    measure_device: bool = False  # Whether to measure the rise in peak GPU memory.
    busy_stream: bool = False  # Whether to queue unrelated work on another CUDA stream first.


def _fields_from(request: Json, kind: Any) -> dict[str, Any]:
    keys = {each.name: each.name.rstrip("_") for each in fields(kind)}
    return {name: request[key] for name, key in keys.items() if key in request}


def parse_call(request: Json) -> Call:
    """Ignores keys that the operation does not use, and gives absent ones their defaults."""
    kind = {each.name: each for each in (*OPERATIONS, *JOB_OPERATIONS)}.get(request["function"])
    if kind is None:
        raise Skip(f"the subject has no {request['function']}")
    values = _fields_from(request, Call)
    values["operation"] = kind(**_fields_from(request, kind))
    values["options"] = trees.decode(request.get("options", {"dict": []}))
    return Call(**values)
