"""Runs scenarios through `shardproof serve`. harness/cli/serve.h describes the requests."""

from __future__ import annotations

import os
import socket
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Sequence

from ..binary import binary_environment
from ..rank.channel import Channel, Closed, Json
from .errors import error_for
from .process import Process, StrPath, words
from .results import Result, parse_result


@dataclass(frozen=True)
class Case:
    """A valid case of a scenario file."""

    name: str  # As in "core/gather[ranks=2]".
    scenario: str  # As in "core/gather".
    program: str  # The same for the cases of one [program], which share their work. Otherwise "".


class Runner:
    """Runs scenarios on one subject, and keeps their ranks alive until it is closed.

    The arguments are the options of `shardproof run` with those names, `options` are further ones,
    and `env` has variables to add. The ranks keep the working folder and the variables of the
    moment at which the runner was made. They may import the subject only once, so make a new
    runner after changing it. Use it in a `with` statement, or call `close`.
    """

    def __init__(
        self,
        subject: StrPath | None = None,
        *,
        python: StrPath | None = None,
        options: Sequence[StrPath] = (),
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
    ) -> None:
        self._arguments = ["serve", *words("options", options)]
        for option, value in (("--subject", subject), ("--python", python)):
            if value is not None:
                self._arguments += [option, os.fspath(value)]
        self._folder = Path(os.path.abspath(cwd or "."))
        self._environment = {**binary_environment(), **(env or {})}
        self._server: tuple[Process, socket.socket] | None = None
        self._lock = threading.RLock()

    def list_cases(self, *paths: StrPath, filters: Sequence[str] = ()) -> list[Case]:
        """Reads and validates scenario files, as `shardproof list` does. It starts no rank."""
        reply = self._ask({"verb": "list"}, paths, filters)
        return [Case(**case) for case in reply["cases"]]

    def run(self, *paths: StrPath, filters: Sequence[str] = ()) -> Result:
        """Runs the cases of these files and folders, or else the bundled ones.

        If there are `filters`, a case must match one of these globs. Raises UsageError for a bad
        scenario or an empty selection, and HarnessError if the ranks cannot run.
        """
        with self._lock:
            return self.run_cases(self.list_cases(*paths, filters=filters), *paths, filters=filters)

    def run_cases(
        self, cases: Sequence[Case], *paths: StrPath, filters: Sequence[str] = ()
    ) -> Result:
        """Runs some of the cases that `list_cases` has returned for these paths and filters."""
        reply = self._ask({"verb": "run", "names": [case.name for case in cases]}, paths, filters)
        return parse_result(reply["results"])

    def close(self) -> None:
        """Ends the ranks, and waits until they are gone. A later call would start new ones."""
        with self._lock:
            server, self._server = self._server, None
            if server:
                process, connection = server
                with connection:
                    connection.shutdown(socket.SHUT_RDWR)  # A forked child may hold a copy.
                process.stop()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def _start(self) -> tuple[Process, socket.socket]:
        ours, theirs = socket.socketpair()
        ours.setblocking(True)  # The caller may have set a default timeout for sockets.
        with theirs:
            try:
                return Process(self._arguments, self._folder, self._environment, theirs), ours
            except BaseException:
                ours.close()
                raise

    def _shown(self, path: StrPath) -> Path:
        """Returns the path for the server, in the short form that messages should show."""
        whole = Path(path).absolute()
        return whole.relative_to(self._folder) if self._folder in whole.parents else whole

    def _ask(self, request: Json, paths: Sequence[StrPath], filters: Sequence[str]) -> Json:
        header = {**request, "filters": words("filters", filters)}
        payload = b"".join(os.fsencode(self._shown(path)) + b"\0" for path in paths)
        with self._lock:
            self._server = self._server or self._start()
            process, connection = self._server
            try:
                channel = Channel(connection)
                channel.send(header, payload)
                reply = channel.receive()
            except Closed:
                error = process.error()
                self.close()
                raise error from None
            except BaseException:  # Ctrl-C or a test's time limit. The reply is still to come.
                self.close()
                raise
        if "error" in reply:
            raise error_for(reply["status"], reply["error"])
        return reply


def run(
    *paths: StrPath,
    subject: StrPath | None = None,
    python: StrPath | None = None,
    filters: Sequence[str] = (),
    options: Sequence[StrPath] = (),
) -> Result:
    """Runs scenarios on new ranks, as `shardproof run` does. See `Runner` and `Runner.run`."""
    with Runner(subject, python=python, options=options) as runner:
        return runner.run(*paths, filters=filters)
