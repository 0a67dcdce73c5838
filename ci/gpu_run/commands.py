"""Runs commands until a deadline, with their output on the terminal and in the log."""

from __future__ import annotations

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import IO, Sequence

SECONDS_TO_STOP = 10


class CommandRunner:
    """Takes over SIGINT and SIGTERM, either of which then makes the time run out at once."""

    def __init__(self, log: Path, seconds: float) -> None:
        self._log_file = log.open("ab", buffering=0)
        self._deadline = time.monotonic() + seconds
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._end_now)

    def _end_now(self, *_: object) -> None:
        self._deadline = time.monotonic()

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def log(self, text: str) -> None:
        self._write(f"{text}\n".encode(errors="replace"))

    def _write(self, data: bytes) -> None:
        self._log_file.write(data)
        sys.stdout.buffer.write(data)
        sys.stdout.flush()

    def _copy(self, output: IO[bytes]) -> None:
        for line in output:
            self._write(line)

    def run(self, words: Sequence[str | Path], at_most: float = float("inf")) -> int | None:
        """Returns the exit status, or None if the deadline or `at_most` seconds cut the command
        short.
        """
        end = time.monotonic() + at_most
        child = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        copier = threading.Thread(target=self._copy, args=(child.stdout,), daemon=True)
        copier.start()
        while child.poll() is None and time.monotonic() < min(end, self._deadline):
            time.sleep(0.05)
        status = child.poll()
        if status is None:
            child.send_signal(signal.SIGINT)
            try:
                child.wait(SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
        copier.join(1)
        # A terminal's Ctrl-C reaches the child too, which may be the first to act on it.
        return None if status and self.seconds_left <= 0 else status
