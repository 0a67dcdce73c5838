"""Decides what an exception from a call means, and whose it is."""

from __future__ import annotations

import dis
import os
import re
import traceback
from types import TracebackType

import torch
import torch.distributed as dist

from .answers import Fault, Skip
from .channel import Json

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHON_FOLDER = os.path.dirname(os.__file__) + os.sep
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep

# What a `load` that returns False stands for.
NO_CHECKPOINT = {"type": "nothing", "message": "it returned False", "category": "refusal"}

_SLIPS = (NameError, ImportError, AttributeError, TypeError)
_LOST_PEERS = (TimeoutError, ConnectionError, dist.DistError)
# Gloo's failures arrive as plain RuntimeErrors.
_GLOO_FAILURE = re.compile(
    r"Timed out waiting|Operation timed out|"
    r"Connection (closed|reset) by|pair closure|gloo/transport/"
)
# By their words, since code that passes the failure on to its peers keeps only those.
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory")
_BAD_CALL = re.compile(r"\(\) (got an unexpected|got multiple|missing \d+ required|takes \w+ )")


def _originals(error: BaseException) -> list[BaseException]:
    """The exceptions that a CheckpointException or an exception group carries."""
    failures = getattr(error, "failures", None)
    carried = list(failures.values()) if isinstance(failures, dict) else []
    if isinstance(getattr(error, "exceptions", None), tuple):
        carried += getattr(error, "exceptions", ())
    inner = [item[0] if isinstance(item, tuple) and item else item for item in carried]
    found = [each for item in inner if isinstance(item, BaseException) for each in _originals(item)]
    return found or [error]


def _with_causes(error: BaseException) -> list[BaseException]:
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    return chain


def _any_cause(
    error: BaseException, types: tuple[type[BaseException], ...], words: re.Pattern[str]
) -> bool:
    return any(
        isinstance(link, types) or words.search(_text_of(link)) for link in _with_causes(error)
    )


def _text_of(error: BaseException) -> str:
    try:
        return str(error).strip()
    except Exception:
        return "(its message cannot be printed)"


def _is_slip(error: BaseException) -> bool:
    """A TypeError that the subject raises itself is how many refuse a dtype."""
    if isinstance(error, TypeError) and _is_deliberate(error):
        return False
    return isinstance(error, (*_SLIPS, SystemExit))


def _category(originals: list[BaseException]) -> str:
    exhausted = (MemoryError, torch.cuda.OutOfMemoryError)
    if any(_is_slip(each) or _any_cause(each, exhausted, _OUT_OF_MEMORY) for each in originals):
        return "programming"
    lost_a_peer = any(_any_cause(each, _LOST_PEERS, _GLOO_FAILURE) for each in originals)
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
    """Whether a `raise` statement outside PyTorch, Python's library and ours made it."""
    if error.__traceback__ is None:
        return False
    origin = _frames(error)[-1]
    code = origin.tb_frame.f_code
    is_pythons = _is_in(origin, _PYTHON_FOLDER) and "site-packages" not in code.co_filename
    return dis.opname[code.co_code[origin.tb_lasti]] == "RAISE_VARARGS" and not (
        is_pythons or _is_in(origin, _TORCH_FOLDER) or _is_in(origin, _OUR_FOLDER)
    )


def _declines(error: BaseException) -> bool:
    """PyTorch raises NotImplementedError too, as for reading a meta tensor. That is no skip."""
    return isinstance(error, NotImplementedError) and _is_deliberate(error)


def _is_the_adapters(error: BaseException) -> bool:
    frames = _frames(error)
    if _is_in(frames[-1], _OUR_FOLDER):
        return not isinstance(error, RuntimeError)  # What PyTorch's C++ code raises.
    # Wrong arguments to a decorated function are found in the decorator's frame.
    theirs = [frame for frame in frames if not _is_in(frame, _OUR_FOLDER)]
    return (
        isinstance(error, TypeError)
        and _BAD_CALL.search(str(error)) is not None
        and all(
            "wrap" in frame.tb_frame.f_code.co_name or "inner" in frame.tb_frame.f_code.co_name
            for frame in theirs
        )
    )


def describe_raised(error: BaseException, function: str, is_built_in: bool) -> Json:
    """The protocol's `raised`, unless the exception means a skip or a fault of our own."""
    if isinstance(error, Skip):
        raise error
    if _declines(error):
        raise Skip(_text_of(error) or f"the subject's {function} raised NotImplementedError")
    traceback.print_exception(type(error), error, error.__traceback__)
    name = type(error).__name__
    if is_built_in and _is_the_adapters(error):
        raise Fault(f"shardproof's own PyTorch adapter failed in {function}: {name}: {error}")
    originals = _originals(error)
    if originals == [error]:
        message = _text_of(error)
    else:
        texts = (f"{type(each).__name__}: {_text_of(each)}" for each in originals)
        message = "; ".join(dict.fromkeys(texts))
    return {"type": name, "message": message, "category": _category(originals)}
