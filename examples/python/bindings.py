"""A subject for shardproof_torch, the Python bindings of the C++ reference.

./shardproof run scenarios --subject examples/python/bindings.py --python "$(ci/python bindings)"
"""

from __future__ import annotations

from typing import Any

import shardproof_torch
from shardproof_torch import broadcast, consolidate, gather, recv, reshard, send

__all__ = ["broadcast", "consolidate", "gather", "recv", "reshard", "send"]


def local(state: Any, group: Any) -> Any:
    return shardproof_torch.local(state)


def save(state: Any, path: str, group: Any, **options: Any) -> None:
    shardproof_torch.save(state, checkpoint_id=path, process_group=group, **options)


def save_async(state: Any, path: str, group: Any, **options: Any) -> Any:
    return shardproof_torch.async_save(state, checkpoint_id=path, process_group=group, **options)


def load(state: Any, path: str, group: Any, **options: Any) -> Any:
    # The contract lets only a training job leave out a top-level key, such as its scheduler.
    is_job = isinstance(state, dict) and hasattr(state.get("model"), "load_state_dict")
    return shardproof_torch.load(
        state, checkpoint_id=path, process_group=group, skip_other_keys=is_job, **options
    )
