"""The operations on a training job. operations.py says how an operation is written."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from .operations import BoundFunction, Context, Operation, store_result, then_copy_state
from .state_store import StateStore, StoredState


@dataclass(frozen=True)
class JobOperation(Operation):
    """An operation on a training job. shardproof implements these, so every subject has them."""

    reports_generators = False

    job: str


@dataclass(frozen=True)
class Train(JobOperation):
    name = "train"

    steps: int = 1

    def bind(self, context: Context) -> BoundFunction:
        job = context.store.jobs[self.job]
        return then_copy_state(partial(job.train, self.steps), job)

    def keep_result(self, result: Any, store: StateStore) -> None:
        store.put(self.job, StoredState(result))


class Backward(JobOperation):
    name = "backward"

    def bind(self, context: Context) -> BoundFunction:
        return partial(context.store.jobs[self.job].backward)


@dataclass(frozen=True)
class Freeze(JobOperation):
    name = "freeze"

    parameter: str

    def bind(self, context: Context) -> BoundFunction:
        return partial(context.store.jobs[self.job].freeze, self.parameter)


class AttachScheduler(JobOperation):
    name = "attach_scheduler"

    def bind(self, context: Context) -> BoundFunction:
        return partial(context.store.jobs[self.job].attach_scheduler)


@dataclass(frozen=True)
class GetState(JobOperation):
    name = "get_state"

    into: str

    def bind(self, context: Context) -> BoundFunction:
        return partial(context.store.jobs[self.job].get_state)

    def keep_result(self, result: Any, store: StateStore) -> None:
        store_result(self.into, result, store)


@dataclass(frozen=True)
class SetState(JobOperation):
    name = "set_state"

    from_: str

    def bind(self, context: Context) -> BoundFunction:
        job = context.store.jobs[self.job]
        return then_copy_state(partial(job.set_state, context.store[self.from_].state), job)

    def keep_result(self, result: Any, store: StateStore) -> None:
        store.put(self.job, StoredState(result))


JOB_OPERATIONS: tuple[type[Operation], ...] = (
    *(Train, Backward, Freeze),
    *(AttachScheduler, GetState, SetState),
)
