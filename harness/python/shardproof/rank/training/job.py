"""The steps of a job."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_map_only

from .. import trees
from ..channel import Json
from ..groups import Team
from .network import Network
from .parallel import Parallel, Zero

_SCHEDULER_KEYS = ("last_epoch", "base_lrs")


@dataclass
class Part:
    """One part of a job as a Stateful object."""

    state_dict: Callable[[], Any]
    load_state_dict: Callable[[Any], None]


def _copy(tree: Any) -> Any:
    """With each tensor in new memory of its own."""
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), tree)


class Job:
    def __init__(self, request: Json, team: Team) -> None:
        groups = trees.decode(request["groups"])
        self._group_keys = {*groups[0], "initial_lr"}
        self._gamma = request["gamma"]
        self._member = team.members.index(dist.get_rank())
        self._position = 0
        self._dropout_seed = request["dropout_seed"]
        self._scheduler: Any = None
        network = Network(request["values"], request["tied"])
        self._network = network.to(team.gpus.device(team.mesh.device_type))
        for name in request["frozen"]:
            self._network.get_parameter(name).requires_grad_(False)
        kind = Zero if request["parallel"] == "zero" else Parallel
        self._parallel = kind(self._network, request, groups, team)
        if request["scheduler"]:
            self.attach_scheduler()

    def train(self, steps: int) -> None:
        for _ in range(steps):
            self.backward()
            self._parallel.optimizer.step()
            self._parallel.model.zero_grad()
            self._network.move_center(self._position)
            self._position += 1
            self._dropout_seed = self._dropout_seed * 48_271 % (2**31 - 1)
            if self._scheduler is not None:
                self._scheduler.step()

    def backward(self) -> None:
        self._parallel.model.zero_grad()
        batch = self._network.batch(self._position, self._member)
        kept = self._network.dropout_mask(self._dropout_seed + self._member)
        self._parallel.model(batch, kept).backward()

    def freeze(self, name: str) -> None:
        self._parallel.parameters[name].requires_grad_(False)

    def attach_scheduler(self) -> None:
        optimizer = self._parallel.optimizer
        for group in optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])
        self._scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda epoch: self._gamma**epoch, last_epoch=self._position - 1
        )

    def parts(self) -> dict[str, Part]:
        parallel = self._parallel
        parts = {
            "model": Part(parallel.model_state, parallel.set_model_state),
            "optim": Part(self._optimizer_state, parallel.set_optimizer_state),
            "data": Part(lambda: {"position": self._position}, self._set_data_state),
            "rng": Part(lambda: {"seed": self._dropout_seed}, self._set_generator_state),
        }
        if self._scheduler is not None:
            parts["sched"] = Part(self._scheduler_state, self._set_scheduler_state)
        return parts

    def copy_of_state(self) -> Any:
        return _copy({key: part.state_dict() for key, part in self.parts().items()})

    def set_state(self, state: Any) -> None:
        state = _copy(state)  # An optimizer keeps the tensors that it is given.
        for key, part in self.parts().items():
            part.load_state_dict(state[key])

    # Keys that differ between releases are left out of these two.

    def _optimizer_state(self) -> Any:
        state = self._parallel.optimizer_state()
        state["param_groups"] = [
            {key: value for key, value in group.items() if key in self._group_keys}
            for group in state["param_groups"]
        ]
        return state

    def _scheduler_state(self) -> Any:
        state = self._scheduler.state_dict()
        return {key: state[key] for key in _SCHEDULER_KEYS}

    def _set_scheduler_state(self, state: Any) -> None:
        self._scheduler.load_state_dict({**self._scheduler.state_dict(), **state})

    def _set_data_state(self, state: Any) -> None:
        self._position = state["position"]

    def _set_generator_state(self, state: Any) -> None:
        self._dropout_seed = state["seed"]
