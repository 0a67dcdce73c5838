"""Writing files so that a failure, or another writer, loses nothing."""

from __future__ import annotations

import fcntl
import os
import re
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from .errors import BadInput


def replace(file: Path, text: str) -> None:
    """Leaves the old file or the new one, never a part. A device or a pipe is appended to."""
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
    """Waits for other holders. The lock is a file beside it, since `replace` changes the inode."""
    target = Path(os.path.realpath(file))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = (target.parent / f".{target.name}.lock").open("a")
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def refuse_foreign(file: Path, earlier_output: bytes) -> None:
    """Refuses to replace a file unless it is empty, or its start matches that pattern."""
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
    taken = {os.path.realpath(file) for file in inputs}
    for file in outputs:
        if os.path.realpath(file) in taken and not _is_stream(file):
            raise BadInput(f"{file} is named twice, and would be overwritten")
        taken.add(os.path.realpath(file))
