"""The peer safetensors, whose tensors are views of a memory map."""

from __future__ import annotations

from typing import Any

from rank_files import load_shards, save_shards
from safetensors import safe_open
from safetensors.torch import save_file


def save(state: Any, path: str, **options: Any) -> None:
    save_shards(state, path, save_file)


def load(state: Any, path: str, **options: Any) -> None:
    load_shards(state, path, lambda file: safe_open(file, "pt").get_tensor)
