"""Writes files so that a failure, a concurrent writer or a mistyped name loses no data."""

from __future__ import annotations

import fcntl
import os
import re
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from .errors import BadInput


def write_atomically(file: Path, text: str) -> None:
    """Leaves either the old file or the whole new one. A device or a pipe is appended to."""
    try:
        if file.as_posix() in ("/dev/stdout", "/dev/stderr") or _is_stream(file):
            with file.open("a", encoding="utf-8") as stream:
                stream.write(text)
            return
        target = Path(os.path.realpath(file))
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.parent / f".shardproof-{os.getpid()}.tmp"
        try:
            with temporary.open("w", encoding="utf-8") as stream:
                stream.write(text)
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from None


def _is_stream(file: Path) -> bool:
    return file.is_fifo() or file.is_char_device()


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Holds an exclusive lock for `file`, waiting for any other holder first.

    The lock is on a second file beside it, because `write_atomically` replaces the file's inode.
    """
    target = Path(os.path.realpath(file))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = (target.parent / f".{target.name}.lock").open("a")
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def refuse_unrelated_file(file: Path, earlier_output: bytes) -> None:
    """Raises BadInput if the file has content that does not start as `earlier_output` matches."""
    if file.as_posix() in ("/dev/stdout", "/dev/stderr") or not file.is_file():
        return
    try:
        with file.open("rb") as stream:
            head = stream.read(4096)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from None
    if head and not re.match(earlier_output, head):
        raise BadInput(
            f"{file} is not an earlier output of this kind, and would be lost; choose another name"
        )


def refuse_overlap(inputs: list[Path], outputs: list[Path]) -> None:
    """Raises BadInput if an output is the same file as an input or as another output."""
    taken = {os.path.realpath(file) for file in inputs}
    for file in outputs:
        if os.path.realpath(file) in taken and not _is_stream(file):
            raise BadInput(f"{file} is named twice, and would be overwritten")
        taken.add(os.path.realpath(file))
