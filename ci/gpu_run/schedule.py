"""Shares the time budget among the stages, so that none that fails or hangs stops the others."""

from __future__ import annotations

import time
from collections import deque
from pathlib import Path

from .commands import Commands
from .results import Results
from .stages import Stage

# A stage of scenarios that takes more than this share of the budget goes to the back of the queue.
SHARE_OF_ONE_TURN, SHORTEST_TURN = 0.25, 60
# A stage that finished no case in its time is tried again only with this much more.
MORE_TIME = 1.25


def run_stages(
    stages: list[Stage], binary: Path, results: Results, commands: Commands
) -> dict[str, list[str]]:
    """Returns, by stage, the cases at which shardproof itself gave up in this call."""
    turn = max(SHORTEST_TURN, commands.seconds_left * SHARE_OF_ONE_TURN)
    broken: dict[str, list[str]] = {}

    def to_run(stage: Stage) -> list[str]:
        return [name for name in results.left(stage) if name not in broken.get(stage.title, [])]

    queue = deque((stage, float("inf") if stage.is_benchmark else turn) for stage in stages)
    while queue and commands.seconds_left > 0:
        stage, seconds = queue.popleft()
        cases, needed = to_run(stage), results.too_short(stage) * MORE_TIME
        seconds = min(max(seconds, needed), commands.seconds_left)
        if not cases or seconds < needed:
            continue
        commands.say(f"\n== {stage.title} ({commands.seconds_left:.0f} s of the budget left)")
        choice = [f"--filter={name}" for name in cases]
        start = time.monotonic()
        status = commands.run(
            [binary, *stage.arguments, *choice, *results.new_part(stage)], seconds
        )
        results.write_merged(stages)
        left = to_run(stage)
        if not left:
            continue
        if status == 2:  # Bad usage, which would meet every case.
            broken.setdefault(stage.title, []).extend(left)
        elif status is not None:
            broken.setdefault(stage.title, []).append(left[0])
        elif left == cases:
            results.note_too_short(stage, time.monotonic() - start)
        queue.append((stage, commands.seconds_left))
    return broken
