"""Measures a call's effect on the rank's GPUs.

It can measure how far the peak of memory rises. It can also keep a side stream busy during the
call, which shows whether the code under test waits for the whole GPU and not just for its own work.
"""

from __future__ import annotations

from typing import Any

import torch

from .call_request import Call
from .channel import Json
from .gpus import Gpus

# A queued kernel cannot be cancelled, so every step with a busy stream costs this long.
_MAX_BUSY_SECONDS = 4
_CYCLES_PER_SECOND = 1_500_000_000


class GpuMonitor:
    def __init__(self, gpus: Gpus) -> None:
        self._gpus = gpus
        self._side_stream: Any = None
        self._is_busy = False
        self._peaks_before: tuple[int, int] | None = None

    def start(self, call: Call) -> None:
        """Begins the measurements that the call asks for, once earlier busy work has finished."""
        if self._is_busy:
            self._side_stream.synchronize()
        self._is_busy = False
        if call.busy_stream:
            gpu = self._gpus.use_device("cuda")
            self._side_stream = self._side_stream or torch.cuda.Stream(gpu, priority=-1)
            seconds = min(_MAX_BUSY_SECONDS, call.timeout / 2)
            with torch.cuda.stream(self._side_stream):
                torch.cuda._sleep(int(seconds * _CYCLES_PER_SECOND))
            self._is_busy = True
        self._peaks_before = None
        if call.measure_device:
            for number in self._gpus.in_use:
                torch.cuda.reset_peak_memory_stats(number)
            self._peaks_before = self._peaks()

    def synchronize(self) -> None:
        """Waits for the GPUs in use, so that a timing includes the work that was queued.

        While the side stream is busy, it waits only for the current streams.
        """
        for number in self._gpus.in_use:
            if self._is_busy:
                torch.cuda.current_stream(number).synchronize()
            else:
                torch.cuda.synchronize(number)

    def finish(self) -> Json:
        """Returns the measurements that `start` began, as fields of the call's reply."""
        reply: Json = {}
        if self._is_busy:
            reply["waited_for_busy_stream"] = self._side_stream.query()
        if self._peaks_before is not None:
            allocated, reserved = self._peaks()
            reply["extra_device_bytes"] = allocated - self._peaks_before[0]
            reply["extra_reserved_device_bytes"] = reserved - self._peaks_before[1]
        return reply

    def _peaks(self) -> tuple[int, int]:
        return (
            sum(map(torch.cuda.max_memory_allocated, self._gpus.in_use)),
            sum(map(torch.cuda.max_memory_reserved, self._gpus.in_use)),
        )
