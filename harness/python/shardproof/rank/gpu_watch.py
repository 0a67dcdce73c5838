"""What a call does to the rank's GPUs: their memory and their other streams."""

from __future__ import annotations

from typing import Any

import torch

from .channel import Json
from .gpus import Gpus

# A queued kernel cannot be called back, so every step with a busy stream costs this long.
_MOST_BUSY_SECONDS = 4
_CYCLES_IN_A_SECOND = 1_500_000_000


class GpuWatch:
    def __init__(self, gpus: Gpus) -> None:
        self._gpus = gpus
        self._side_stream: Any = None
        self._is_busy = False
        self._before: tuple[int, int] | None = None

    def start(self, call: Json) -> None:
        if self._is_busy:
            self._side_stream.synchronize()
        self._is_busy = False
        if call.get("busy_stream"):
            gpu = self._gpus.device("cuda")
            self._side_stream = self._side_stream or torch.cuda.Stream(gpu, priority=-1)
            seconds = min(_MOST_BUSY_SECONDS, call["timeout"] / 2)
            with torch.cuda.stream(self._side_stream):
                torch.cuda._sleep(int(seconds * _CYCLES_IN_A_SECOND))
            self._is_busy = True
        self._before = None
        if call.get("measure_device"):
            for number in self._gpus.in_use:
                torch.cuda.reset_peak_memory_stats(number)
            self._before = self._peaks()

    def drain(self) -> None:
        """For timing: waits for the GPUs in use or, beside a busy stream, for the caller's."""
        for number in self._gpus.in_use:
            if self._is_busy:
                torch.cuda.current_stream(number).synchronize()
            else:
                torch.cuda.synchronize(number)

    def finish(self) -> Json:
        """What the call's request asked to have measured."""
        answer: Json = {}
        if self._is_busy:
            answer["waited_for_busy_stream"] = self._side_stream.query()
        if self._before is not None:
            allocated, reserved = self._peaks()
            answer["extra_device_bytes"] = allocated - self._before[0]
            answer["extra_reserved_device_bytes"] = reserved - self._before[1]
        return answer

    def _peaks(self) -> tuple[int, int]:
        return (
            sum(map(torch.cuda.max_memory_allocated, self._gpus.in_use)),
            sum(map(torch.cuda.max_memory_reserved, self._gpus.in_use)),
        )
