"""The binary as a child process that never outlives this one."""

from __future__ import annotations

import os
import socket
import subprocess
import tempfile
from typing import Mapping, Sequence, Union

from ..binary import find_binary
from .errors import HarnessError, UsageError, error_for

StrPath = Union[str, "os.PathLike[str]"]


def words(name: str, given: Sequence[StrPath]) -> list[str]:
    """Converts the argument `name`. A lone string would otherwise become a list of its letters."""
    if isinstance(given, (str, bytes, os.PathLike)):
        raise TypeError(f"{name} must be a list of words, and not the single value {given!r}")
    return [os.fspath(word) for word in given]


class Process:
    """A running binary. Call `stop` or `wait` on it.

    It has a session of its own, so that Ctrl-C reaches only the caller, which decides what to stop.
    If `connection` is given, the binary inherits that socket.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        folder: StrPath | None,
        environment: Mapping[str, str],
        connection: socket.socket | None = None,
    ) -> None:
        variables = {**environment, "SHARDPROOF_CALLER": str(os.getpid())}
        if connection:
            variables["SHARDPROOF_SOCKET"] = str(connection.fileno())
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (`wait` closes it.)
        self._message = ""
        try:
            self._child = subprocess.Popen(
                [find_binary(), *arguments],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[connection.fileno()] if connection else [],
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise HarnessError(f"cannot start shardproof: {error}") from None

    def wait(self) -> int:
        """Returns the exit status. By then the binary has ended the processes that it started."""
        status = self._child.wait()
        if not self._errors.closed:
            with self._errors:
                self._errors.seek(0)
                self._message = self._errors.read().decode(errors="replace").strip()
        return status

    def stop(self) -> None:
        """Interrupts the binary if it is still running, and waits for it."""
        self._child.terminate()
        self.wait()

    def error(self) -> UsageError | HarnessError:
        """Waits for a binary that has given up, and returns the exception that says why."""
        status = self.wait()
        message = self._message or f"shardproof ended with status {status}"
        prefix = "shardproof: "
        return error_for(status, message[len(prefix) :] if message.startswith(prefix) else message)
