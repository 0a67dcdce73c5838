"""Shares the time budget among the stages, so that none that fails or hangs stops the others."""

from __future__ import annotations

import time
from collections import deque
from pathlib import Path

from .commands import CommandRunner
from .results import Results
from .stages import Stage

# A stage of scenarios that uses up its time slice goes to the back of the queue. The slice is this
# fraction of the budget, but at least this many seconds.
TIME_SLICE_FRACTION, SHORTEST_TIME_SLICE = 0.25, 60
# A stage that finished no case in its time is tried again only with this many times as long.
RETRY_TIME_FACTOR = 1.25


def run_stages(
    stages: list[Stage], binary: Path, results: Results, runner: CommandRunner
) -> dict[str, list[str]]:
    """Runs stages until all are done or the time is up. Returns, for each stage's title, the cases
    at which shardproof itself gave up in this call.
    """
    time_slice = max(SHORTEST_TIME_SLICE, runner.seconds_left * TIME_SLICE_FRACTION)
    aborted_at: dict[str, list[str]] = {}

    def to_run(stage: Stage) -> list[str]:
        return [name for name in results.left(stage) if name not in aborted_at.get(stage.title, [])]

    queue = deque((stage, float("inf") if stage.is_benchmark else time_slice) for stage in stages)
    while queue and runner.seconds_left > 0:
        stage, seconds = queue.popleft()
        cases, needed = to_run(stage), results.insufficient_seconds(stage) * RETRY_TIME_FACTOR
        seconds = min(max(seconds, needed), runner.seconds_left)
        if not cases or seconds < needed:
            continue
        runner.log(f"\n== {stage.title} ({runner.seconds_left:.0f} s of the budget left)")
        choice = [f"--filter={name}" for name in cases]
        start = time.monotonic()
        status = runner.run([binary, *stage.arguments, *choice, *results.new_part(stage)], seconds)
        results.write_merged(stages)
        left = to_run(stage)
        if not left:
            continue
        if status == 2:  # The usage is wrong, so every other case would fail in the same way.
            aborted_at.setdefault(stage.title, []).extend(left)
        elif status is not None:
            aborted_at.setdefault(stage.title, []).append(left[0])
        elif left == cases:
            results.note_insufficient_seconds(stage, time.monotonic() - start)
        queue.append((stage, runner.seconds_left))
    return aborted_at
