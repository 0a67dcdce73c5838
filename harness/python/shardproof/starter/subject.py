"""The code under test. shardproof calls these functions on every rank, with real tensors.

Replace their bodies with calls of your own checkpoint code. You can import the modules beside this
file, and whatever your environment has. Raise NotImplementedError to skip what you do not support.
"""

from typing import Any

import torch.distributed.checkpoint as dcp


def save(state: Any, path: str, group: Any, **options: Any) -> None:
    """Writes the state dict `state` as a checkpoint at `path`."""
    dcp.save(state, checkpoint_id=path, process_group=group)


def load(state: Any, path: str, group: Any, **options: Any) -> None:
    """Fills `state` in place from the checkpoint at `path`."""
    if state is None:
        raise NotImplementedError("this code only loads into an existing state")
    dcp.load(state, checkpoint_id=path, process_group=group)
