"""Tells shardproof how to call the project's checkpoint code."""

from typing import Any

import checkpointing


def save(state: Any, path: str, **options: Any) -> None:
    checkpointing.save_checkpoint(state, path)


def load(state: Any, path: str, **options: Any) -> Any:
    if state is None:
        raise NotImplementedError("this project always loads into an existing state")
    return checkpointing.load_checkpoint(state, path)
