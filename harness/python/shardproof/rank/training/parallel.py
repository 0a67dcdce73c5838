"""Wraps a network for DDP, ZeRO or FSDP, and gets and sets its state under each of them."""

from __future__ import annotations

from typing import Any

import torch
from torch.distributed.checkpoint import state_dict as api
from torch.nn.parallel import DistributedDataParallel

from .. import trees
from ..errors import Skip
from ..process_groups import CaseGroup
from ..tensor_kinds import is_dtensor
from ..torch_features import require_feature

_OPTIMIZERS = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "sgd": torch.optim.SGD}


def _wrap(network: Any, parallel: str, case_group: CaseGroup) -> Any:
    device = network.center.device
    if parallel == "fsdp2":
        fully_shard = require_feature("fsdp", "fully_shard")
        if device.type == "cpu" and not hasattr(torch.cpu.Stream, "record_event"):
            raise Skip("this PyTorch has FSDP2 only on a GPU")
        return fully_shard(network, mesh=case_group.mesh)
    if parallel == "fsdp1":
        if device.type == "cpu" and torch.__version__ < "2.6":
            raise Skip("this PyTorch has FSDP only on a GPU")
        return require_feature("fsdp", "FullyShardedDataParallel")(
            network, device_mesh=case_group.mesh, device_id=device, use_orig_params=True
        )
    # The search for unused parameters also keeps DDP from regrouping its buckets after the first
    # step, which would change the order of a resumed job's sums.
    return DistributedDataParallel(
        network, process_group=case_group.process_group, find_unused_parameters=True
    )


def _options_for(part: Any) -> Any:
    """Returns the options for setting this state. FSDP must be told if the tensors are whole."""
    return api.StateDictOptions(full_state_dict=not any(map(is_dtensor, trees.leaves(part))))


class ParallelTrainer:
    """A network wrapped in DDP or FSDP, with its optimizer."""

    def __init__(
        self, network: Any, request: dict[str, Any], groups: list[Any], case_group: CaseGroup
    ):
        self.model = _wrap(network, request["parallel"], case_group)
        self.parameters = dict(network.named_parameters())
        self._is_sharded = request["parallel"].startswith("fsdp")
        groups = [{**g, "params": [self.parameters[name] for name in g["params"]]} for g in groups]
        self.optimizer = self._make_optimizer(_OPTIMIZERS[request["optimizer"]], groups, case_group)

    def _make_optimizer(self, kind: Any, groups: list[Any], case_group: CaseGroup) -> Any:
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


class ZeroTrainer(ParallelTrainer):
    """A network wrapped in DDP, with a ZeroRedundancyOptimizer.

    That optimizer has a `state_dict` only after it is consolidated, and then only on one rank. So a
    rank's part of the state is taken from the local optimizer inside it.
    """

    def _make_optimizer(self, kind: Any, groups: list[Any], case_group: CaseGroup) -> Any:
        return require_feature("optim", "ZeroRedundancyOptimizer")(
            groups, kind, process_group=case_group.process_group
        )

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
