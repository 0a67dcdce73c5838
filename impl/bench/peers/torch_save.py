"""The peer torch.save. It loads through a memory map, which is its fastest way."""

from __future__ import annotations

from typing import Any

import torch
from rank_files import load_shards, save_shards


def save(state: Any, path: str, **options: Any) -> None:
    save_shards(state, path, torch.save)


def load(state: Any, path: str, **options: Any) -> None:
    load_shards(state, path, lambda file: torch.load(file, mmap=True, weights_only=False).get)
