"""The forms of parallelism, and how an optimizer's state is taken and set under each."""

from __future__ import annotations

from typing import Any

import torch
from torch.distributed.checkpoint import state_dict as api
from torch.nn.parallel import DistributedDataParallel

from .. import trees
from ..answers import Skip
from ..groups import Team
from ..tensor_kinds import is_dtensor
from ..torch_features import find

_OPTIMIZERS = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "sgd": torch.optim.SGD}


def _wrap(network: Any, parallel: str, team: Team) -> Any:
    device = network.center.device
    if parallel == "fsdp2":
        fully_shard = find("fsdp", "fully_shard")
        if device.type == "cpu" and not hasattr(torch.cpu.Stream, "record_event"):
            raise Skip("this PyTorch has FSDP2 only on a GPU")
        return fully_shard(network, mesh=team.mesh)
    if parallel == "fsdp1":
        if device.type == "cpu" and torch.__version__ < "2.6":
            raise Skip("this PyTorch has FSDP only on a GPU")
        return find("fsdp", "FullyShardedDataParallel")(
            network, device_mesh=team.mesh, device_id=device, use_orig_params=True
        )
    # The search for unused parameters also keeps DDP from regrouping its buckets after the first
    # step, which would change the order of a resumed job's sums.
    return DistributedDataParallel(network, process_group=team.group, find_unused_parameters=True)


def _options_for(part: Any) -> Any:
    """FSDP must be told that it is given whole tensors."""
    return api.StateDictOptions(full_state_dict=not any(map(is_dtensor, trees.leaves(part))))


class Parallel:
    """A wrapped network and its optimizer, under DDP or FSDP."""

    def __init__(self, network: Any, request: dict[str, Any], groups: list[Any], team: Team):
        self.model = _wrap(network, request["parallel"], team)
        self.parameters = dict(network.named_parameters())
        self._is_sharded = request["parallel"].startswith("fsdp")
        groups = [{**g, "params": [self.parameters[name] for name in g["params"]]} for g in groups]
        self.optimizer = self._make_optimizer(_OPTIMIZERS[request["optimizer"]], groups, team)

    def _make_optimizer(self, kind: Any, groups: list[Any], team: Team) -> Any:
        return kind(groups)

    def model_state(self) -> Any:
        return api.get_model_state_dict(self.model)

    def set_model_state(self, state: Any) -> None:
        options = _options_for(state) if self._is_sharded else None
        api.set_model_state_dict(self.model, state, options=options)

    def optimizer_state(self) -> Any:
        return api.get_optimizer_state_dict(self.model, self.optimizer)

    def set_optimizer_state(self, state: Any) -> None:
        options = _options_for(state) if self._is_sharded else None
        api.set_optimizer_state_dict(
            self.model, self.optimizer, optim_state_dict=state, options=options
        )


class Zero(Parallel):
    """ZeroRedundancyOptimizer has a state_dict only once it is consolidated, and on one rank. So a
    rank's part is taken from the optimizer that it wraps."""

    def _make_optimizer(self, kind: Any, groups: list[Any], team: Team) -> Any:
        return find("optim", "ZeroRedundancyOptimizer")(groups, kind, process_group=team.group)

    def optimizer_state(self) -> Any:
        names = {parameter: name for name, parameter in self.parameters.items()}
        return {
            "state": api.get_optimizer_state_dict(self.model, self.optimizer.optim)["state"],
            "param_groups": [
                {**group, "params": [names[parameter] for parameter in group["params"]]}
                for group in self.optimizer.param_groups
            ],
        }

    def set_optimizer_state(self, state: Any) -> None:
        groups = state["param_groups"]
        numbers = {name: i for i, name in enumerate(n for group in groups for n in group["params"])}
        self.optimizer.load_state_dict(
            {
                "state": {numbers[name]: entry for name, entry in state.get("state", {}).items()},
                "param_groups": [
                    {**group, "params": [numbers[name] for name in group["params"]]}
                    for group in groups
                ],
            }
        )
