"""Detects draws from the process's global random generators.

A save or a load that draws from one would change the course of the training job around it.
"""

from __future__ import annotations

import random
from typing import Any

import numpy.random
import torch

from .gpus import Gpus

# Every case uses the same seed, so that a load which restores the saved generators changes nothing.
_SEED = 1


class GeneratorMonitor:
    def __init__(self, gpus: Gpus) -> None:
        self._gpus = gpus
        self._last: dict[str, Any] = {}

    def reset(self) -> None:
        """Seeds every generator, and takes their states as the baseline for `changed`."""
        for seed in (random.seed, numpy.random.seed, torch.manual_seed):
            seed(_SEED)
        self._last = self._states()

    def changed(self) -> list[str]:
        """Returns the generators whose state has changed since the last `changed` or `reset`.

        What a background thread draws between two calls of the subject therefore counts for the
        second.
        """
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
