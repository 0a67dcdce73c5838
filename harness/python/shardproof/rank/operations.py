"""The operations that a `call` request can name, with one dataclass for each.

To add an operation, write its class and list it in `OPERATIONS`. The class's fields are the keys of
the request that it uses (docs/protocol.md), with `from_` standing for "from". The fields `from_`,
`into` and `like` hold names in the rank's StateStore, and `peer` is a global rank number.
docs/python-subjects.md gives the signatures of the subject's functions.
"""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any, Callable, ClassVar

from .channel import Json
from .errors import Skip
from .state_store import StateStore, StoredState

BoundFunction = Callable[[], Any]


@dataclass(frozen=True)
class Context:
    """What an operation needs besides its own fields."""

    subject: ModuleType
    store: StateStore
    group: Any  # The process group of the case's members.
    options: dict[str, Any]  # The step's own options for this subject.


class Operation(ABC):
    # The request's `function`.
    name: ClassVar[str]
    # Whether the reply names the global random generators whose state has changed.
    reports_generators: ClassVar[bool] = True

    @abstractmethod
    def bind(self, context: Context) -> BoundFunction:
        """Returns the function to run, with all its arguments.

        Only that function is timed, and only its exceptions count against the code under test.
        """

    def keep_result(self, result: Any, store: StateStore) -> None:
        """Stores what later requests need of the function's return value. By default, nothing."""
        return None

    def refusal_in(self, result: Any) -> Json | None:
        """Returns the reply's `raised` if this return value means that the subject refuses."""
        return None

    def destination(self) -> str | None:
        """Returns the name of the state to fill in place, should the rank have such a state."""
        return None

    def target_devices(self) -> list[str]:
        """Returns the devices that the request names for its result."""
        return []


class SubjectOperation(Operation):
    """An operation that calls the subject's function of the same name."""

    # Other libraries' names for the function, which the check for misspellings recognises.
    synonyms: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def is_defined_by(cls, subject: ModuleType) -> bool:
        return callable(getattr(subject, cls.name, None))

    def _bind_subject(self, context: Context, *arguments: Any, **keywords: Any) -> BoundFunction:
        if not self.is_defined_by(context.subject):
            raise Skip(f"the subject has no {self.name}")
        keywords = {"group": context.group, **keywords, **context.options}
        return partial(getattr(context.subject, self.name), *arguments, **keywords)


def store_result(name: str, result: Any, store: StateStore) -> None:
    """A function that returns None or True has filled the existing state in place."""
    if name not in store:
        store.put(name, StoredState(result))
    elif result is not None and result is not True:
        store[name].state = result


@dataclass(frozen=True)
class _Conversion(SubjectOperation):
    """An operation that makes the new state `into` out of the state `from_`."""

    from_: str
    into: str

    def keep_result(self, result: Any, store: StateStore) -> None:
        store_result(self.into, result, store)


@dataclass(frozen=True)
class Gather(_Conversion):
    name = "gather"
    synonyms = ("all_gather",)

    to: list[int] | None = None  # None means every member.
    cpu_offload: bool = False

    def bind(self, context: Context) -> BoundFunction:
        state = context.store[self.from_].state
        return self._bind_subject(context, state, to=self.to, cpu_offload=self.cpu_offload)


@dataclass(frozen=True)
class Local(_Conversion):
    name = "local"

    def bind(self, context: Context) -> BoundFunction:
        return self._bind_subject(context, context.store[self.from_].state)


@dataclass(frozen=True)
class Consolidate(_Conversion):
    name = "consolidate"

    peer: int  # The rank that gets the result.

    def bind(self, context: Context) -> BoundFunction:
        return self._bind_subject(context, context.store[self.from_].state, self.peer)


def then_copy_state(function: BoundFunction, job: Any) -> BoundFunction:
    """Makes a function that changes a job return a copy of the job's state, for the next report.

    A result of False, which is a refused load, is passed on instead.
    """
    return lambda: False if function() is False else job.get_state()


def _state_or_job(store: StateStore, state: str | None, job: str | None) -> Any:
    """Returns the live job if one is named, or else the named state if the rank has it."""
    if job is not None:
        return store.jobs[job].statefuls()
    return store[state].state if state is not None and state in store else None


@dataclass(frozen=True)
class _Delivery(SubjectOperation):
    """An operation whose result goes to the training job `job`, or else to the state `into`."""

    into: str | None = None
    job: str | None = None

    @abstractmethod
    def _bind_to(self, template: Any, context: Context) -> BoundFunction:
        """Binds the subject's function. `template` is None if the result needs new memory."""

    def bind(self, context: Context) -> BoundFunction:
        store = context.store
        function = self._bind_to(_state_or_job(store, self.into, self.job), context)
        return function if self.job is None else then_copy_state(function, store.jobs[self.job])

    def keep_result(self, result: Any, store: StateStore) -> None:
        if self.job is not None:
            store.put(self.job, StoredState(result))
        elif self.into is not None:
            store_result(self.into, result, store)

    def destination(self) -> str | None:
        return self.into


@dataclass(frozen=True)
class Send(SubjectOperation):
    """Sends the training job `job` if one is named, and otherwise the state `from_`."""

    name = "send"

    peer: int  # The receiver.
    from_: str | None = None
    job: str | None = None

    def bind(self, context: Context) -> BoundFunction:
        state = _state_or_job(context.store, self.from_, self.job)
        return self._bind_subject(context, state, self.peer)


@dataclass(frozen=True)
class _Receive(_Delivery):
    """An operation that delivers what the rank `peer` sends."""

    peer: int = 0
    # Maps the sender's devices, or "*" for any, to the receiver's.
    map_location: dict[str, str] = field(default_factory=dict)

    def _keywords(self, template: Any) -> dict[str, Any]:
        keywords = {} if template is None else {"into": template}
        if devices := self.map_location:
            keywords["map_location"] = devices["*"] if list(devices) == ["*"] else devices
        return keywords

    def target_devices(self) -> list[str]:
        return list(self.map_location.values())


@dataclass(frozen=True)
class Recv(_Receive):
    name = "recv"
    synonyms = ("receive",)

    like: str | None = None

    def _bind_to(self, template: Any, context: Context) -> BoundFunction:
        keywords = self._keywords(template)
        if self.like is not None:
            keywords["like"] = context.store[self.like].state
        return self._bind_subject(context, self.peer, **keywords)


@dataclass(frozen=True)
class Broadcast(_Receive):
    name = "broadcast"

    # Only the sender has one of these.
    from_: str | None = None
    from_job: str | None = None

    def _bind_to(self, template: Any, context: Context) -> BoundFunction:
        state = _state_or_job(context.store, self.from_, self.from_job)
        if state is not None and self.job is not None:
            # A real job and its joiner are in different processes, and can never share tensors.
            template = context.store.jobs[self.job].statefuls_that_copy()
        return self._bind_subject(context, state, self.peer, **self._keywords(template))


@dataclass(frozen=True)
class Reshard(_Delivery):
    """Only a sender has `from_`, and only a receiver has `into`."""

    name = "reshard"

    from_: str | None = None
    src: list[int] = field(default_factory=list)
    dst: list[int] = field(default_factory=list)
    replicas_from: int | None = None
    strict: bool = True
    cast: bool = False

    def _bind_to(self, template: Any, context: Context) -> BoundFunction:
        state = _state_or_job(context.store, self.from_, None)
        keywords: dict[str, Any] = {"strict": self.strict, "cast": self.cast}
        if self.replicas_from is not None:
            keywords["replicas_from"] = self.replicas_from
        return self._bind_subject(context, state, template, src=self.src, dst=self.dst, **keywords)


def _takes(function: Any, name: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(each.name == name or each.kind is each.VAR_KEYWORD for each in parameters)


@dataclass(frozen=True)
class Save(SubjectOperation):
    """Saves the training job `job` if one is named, and otherwise the state `from_`."""

    name = "save"

    checkpoint: str
    from_: str | None = None
    job: str | None = None
    replicas_from: int | None = None
    keep_per_rank: list[str] | None = None

    def bind(self, context: Context) -> BoundFunction:
        state = _state_or_job(context.store, self.from_, self.job)
        keywords: dict[str, Any] = {}
        if self.replicas_from is not None:
            keywords["replicas_from"] = self.replicas_from
        # Code that knows its per-rank leaves by itself has no such option, and is judged the same.
        if self.keep_per_rank and _takes(getattr(context.subject, self.name), "keep_per_rank"):
            keywords["keep_per_rank"] = self.keep_per_rank
        return self._bind_subject(context, state, self.checkpoint, **keywords)


class SaveAsync(Save):
    name = "save_async"
    synonyms = ("async_save",)

    def keep_result(self, result: Any, store: StateStore) -> None:
        store.async_saves[self.checkpoint] = result


@dataclass(frozen=True)
class Wait(Operation):
    """Finishes the `save_async` of a checkpoint, through the object that it returned."""

    name = "wait"

    checkpoint: str

    def bind(self, context: Context) -> BoundFunction:
        future = context.store.async_saves.pop(self.checkpoint)
        # If the object has no `result`, the error must arise in the call, as the subject's.
        return lambda: future.result()


@dataclass(frozen=True)
class Load(_Delivery):
    name = "load"

    checkpoint: str = ""
    strict: bool = True
    cast: bool = False

    def _bind_to(self, template: Any, context: Context) -> BoundFunction:
        return self._bind_subject(
            context, template, self.checkpoint, strict=self.strict, cast=self.cast
        )

    def refusal_in(self, result: Any) -> Json | None:
        """A subject may return False to say that there is no checkpoint."""
        if result is False:
            return {"type": "nothing", "message": "it returned False", "category": "refusal"}
        return None


OPERATIONS: tuple[type[Operation], ...] = (
    *(Gather, Local, Send, Recv, Broadcast, Consolidate, Reshard),
    *(Save, SaveAsync, Wait, Load),
)
SUBJECT_OPERATIONS = [each for each in OPERATIONS if issubclass(each, SubjectOperation)]


def supported_functions(subject: ModuleType) -> list[str]:
    """Returns the names of the operations that the subject has. `save_async` implies `wait`."""
    return [each.name for each in SUBJECT_OPERATIONS if each.is_defined_by(subject)]
