"""`shardproof resume` as a function."""

from __future__ import annotations

import json
import shlex
import tempfile
from pathlib import Path
from typing import Sequence

from ..binary import binary_environment
from .process import Process, StrPath, words
from .results import Result, parse_result

# The statuses with which the binary has judged every case: fine, failed, and all skipped.
_JUDGED = (0, 1, 77)


def resume(
    command: Sequence[StrPath],
    *,
    again: Sequence[StrPath] | None = None,
    power_cut: bool = False,
    timeout: float | None = None,
    cwd: StrPath | None = None,
    options: Sequence[StrPath] = (),
) -> Result:
    """Tests that a training command resumes, wherever it is interrupted.

    "{out}" in `command` stands for its checkpoint folder. `again` is the command that resumes, if
    that is another, and `timeout` the seconds for one start. Both commands run in `cwd`. `options`
    are further arguments of `shardproof resume`. Raises UsageError if the command fails when it is
    left alone, or saves nothing.
    """
    arguments = words("options", options)
    if again is not None:
        arguments += ["--again", shlex.join(words("again", again))]
    if power_cut:
        arguments.append("--power-cut")
    if timeout is not None:
        arguments.append(f"--timeout={timeout}")
    arguments += ["--", *words("command", command)]
    with tempfile.TemporaryDirectory(prefix="shardproof-") as folder:
        results = Path(folder, "results.json").absolute()
        process = Process(["resume", f"--json={results}", *arguments], cwd, binary_environment())
        try:
            status = process.wait()
        finally:
            process.stop()
        if status not in _JUDGED:
            raise process.error()
        return parse_result(json.loads(results.read_bytes()))
