"""Whether the code under test has drawn from the process's global random generators."""

from __future__ import annotations

import random
from typing import Any

import numpy.random
import torch

from .gpus import Gpus

# The same in every case, so that a load which restores the saved generators changes nothing.
_SEED = 1


class Generators:
    def __init__(self, gpus: Gpus) -> None:
        self._gpus = gpus
        self._last: dict[str, Any] = {}

    def reset(self) -> None:
        for seed in (random.seed, numpy.random.seed, torch.manual_seed):
            seed(_SEED)
        self._last = self._states()

    def changed(self) -> list[str]:
        """Since the last look, so a thread's draws between two calls count for the second."""
        before, self._last = self._last, self._states()
        return [name for name in before if before[name] != self._last[name]]

    def _states(self) -> dict[str, Any]:
        _, key, *rest = numpy.random.get_state()
        return {
            "torch": torch.get_rng_state().numpy().tobytes(),
            "random": random.getstate(),
            "numpy": (key.tobytes(), *rest),
            **{f"cuda:{n}": torch.cuda.get_rng_state(n).tolist() for n in self._gpus.in_use},
        }
