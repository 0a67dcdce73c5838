"""A subject for a third-party library: TorchSnapshot's save and load.

pip install -r examples/python/requirements.txt
./shardproof run examples/python --subject examples/python/snapshot.py --python "$(which python)"
"""

from __future__ import annotations

from typing import Any

from torch.distributed._tensor import DTensor
from torch.utils._pytree import tree_leaves
from torchsnapshot import Snapshot, StateDict


def _app_state(state: Any) -> dict[str, Any]:
    if any(isinstance(leaf, DTensor) for leaf in tree_leaves(state)):
        raise NotImplementedError("TorchSnapshot 0.1 knows ShardedTensor but not DTensor")
    return {"app": StateDict(state)}


def save(state: Any, path: str, group: Any, **options: Any) -> None:
    Snapshot.take(path, _app_state(state), pg=group)


def load(state: Any, path: str, group: Any, **options: Any) -> Any:
    app_state = _app_state(state or {})
    Snapshot(path, pg=group).restore(app_state)
    return app_state["app"].state_dict()
