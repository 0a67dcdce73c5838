"""Classifies an exception that a call has raised.

A scenario that expects an error is satisfied only by a deliberate refusal. So each exception gets
one of the protocol's categories: "refusal", "connection" for a timeout or a lost peer, or
"programming" for a mistake or a lack of memory. docs/contract.md lists the rules.
"""

from __future__ import annotations

import dis
import os
import re
import traceback
from types import TracebackType

import torch
import torch.distributed as dist

from .channel import Json
from .errors import HarnessError, Skip

_SHARDPROOF_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHON_FOLDER = os.path.dirname(os.__file__) + os.sep
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep

_PROGRAMMING_ERRORS = (NameError, ImportError, AttributeError, TypeError)
_CONNECTION_ERRORS = (TimeoutError, ConnectionError, dist.DistError)
# Gloo's failures arrive as plain RuntimeErrors.
_GLOO_FAILURE = re.compile(
    r"Timed out waiting|Operation timed out|"
    r"Connection (closed|reset) by|pair closure|gloo/transport/"
)
# A lack of memory is also recognised by its message, because code that passes a failure on to its
# peers keeps only the message.
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory")
# Python's messages for a call whose arguments do not fit the function.
_BAD_CALL = re.compile(r"\(\) (got an unexpected|got multiple|missing \d+ required|takes \w+ )")


def _inner_exceptions(error: BaseException) -> list[BaseException]:
    """Unpacks a CheckpointException or an exception group. Any other error stands for itself."""
    failures = getattr(error, "failures", None)
    carried = list(failures.values()) if isinstance(failures, dict) else []
    if isinstance(getattr(error, "exceptions", None), tuple):
        carried += getattr(error, "exceptions", ())
    inner = [item[0] if isinstance(item, tuple) and item else item for item in carried]
    found = [
        each
        for item in inner
        if isinstance(item, BaseException)
        for each in _inner_exceptions(item)
    ]
    return found or [error]


def _with_causes(error: BaseException) -> list[BaseException]:
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    return chain


def _any_cause(
    error: BaseException, types: tuple[type[BaseException], ...], pattern: re.Pattern[str]
) -> bool:
    """Returns whether the error or one of its causes has such a type or such a message."""
    return any(
        isinstance(link, types) or pattern.search(_text_of(link)) for link in _with_causes(error)
    )


def _text_of(error: BaseException) -> str:
    try:
        return str(error).strip()
    except Exception:
        return "(its message cannot be printed)"


def _is_programming_error(error: BaseException) -> bool:
    """A TypeError that the subject raises on purpose is exempt, since many refuse a dtype so."""
    if isinstance(error, TypeError) and _is_deliberate(error):
        return False
    return isinstance(error, (*_PROGRAMMING_ERRORS, SystemExit))


def _category(originals: list[BaseException]) -> str:
    exhausted = (MemoryError, torch.cuda.OutOfMemoryError)
    if any(
        _is_programming_error(each) or _any_cause(each, exhausted, _OUT_OF_MEMORY)
        for each in originals
    ):
        return "programming"
    lost_a_peer = any(_any_cause(each, _CONNECTION_ERRORS, _GLOO_FAILURE) for each in originals)
    return "connection" if lost_a_peer else "refusal"


def _frames(error: BaseException) -> list[TracebackType]:
    frames = []
    frame = error.__traceback__
    while frame is not None:
        frames.append(frame)
        frame = frame.tb_next
    return frames


def _is_in(frame: TracebackType, folder: str) -> bool:
    return frame.tb_frame.f_code.co_filename.startswith(folder)


def _is_deliberate(error: BaseException) -> bool:
    """Returns whether the error comes from a `raise` statement in the subject's code. That is any
    code outside PyTorch, Python's standard library and shardproof.
    """
    if error.__traceback__ is None:
        return False
    origin = _frames(error)[-1]
    code = origin.tb_frame.f_code
    is_standard_library = _is_in(origin, _PYTHON_FOLDER) and "site-packages" not in code.co_filename
    return dis.opname[code.co_code[origin.tb_lasti]] == "RAISE_VARARGS" and not (
        is_standard_library or _is_in(origin, _TORCH_FOLDER) or _is_in(origin, _SHARDPROOF_FOLDER)
    )


def _requests_skip(error: BaseException) -> bool:
    """Returns whether the subject says that it does not implement this case.

    PyTorch raises NotImplementedError too, for example on reading a meta tensor. That is an error
    and not a skip.
    """
    return isinstance(error, NotImplementedError) and _is_deliberate(error)


def _is_adapter_bug(error: BaseException) -> bool:
    """Returns whether the built-in subject's own code has failed, and not PyTorch."""
    frames = _frames(error)
    if _is_in(frames[-1], _SHARDPROOF_FOLDER):
        # PyTorch's C++ code has no frame of its own, and raises RuntimeError.
        return not isinstance(error, RuntimeError)
    # Wrong arguments to a decorated function raise in the decorator's frame, not in the caller's.
    outside = [frame for frame in frames if not _is_in(frame, _SHARDPROOF_FOLDER)]
    return (
        isinstance(error, TypeError)
        and _BAD_CALL.search(str(error)) is not None
        and all(
            "wrap" in frame.tb_frame.f_code.co_name or "inner" in frame.tb_frame.f_code.co_name
            for frame in outside
        )
    )


def describe_raised(error: BaseException, function: str, is_built_in: bool) -> Json:
    """Returns the `raised` field of the reply to a call, and logs the traceback.

    Raises Skip if the exception asks for a skip, and HarnessError if it is a bug in the built-in
    subject.
    """
    if isinstance(error, Skip):
        raise error
    if _requests_skip(error):
        raise Skip(_text_of(error) or f"the subject's {function} raised NotImplementedError")
    traceback.print_exception(type(error), error, error.__traceback__)
    name = type(error).__name__
    if is_built_in and _is_adapter_bug(error):
        raise HarnessError(
            f"shardproof's own PyTorch adapter failed in {function}: {name}: {error}"
        )
    originals = _inner_exceptions(error)
    if originals == [error]:
        message = _text_of(error)
    else:
        texts = (f"{type(each).__name__}: {_text_of(each)}" for each in originals)
        message = "; ".join(dict.fromkeys(texts))
    return {"type": name, "message": message, "category": _category(originals)}
