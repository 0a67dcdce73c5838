"""A training job: a network, an optimizer, a scheduler, a data position and a dropout seed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_map_only

from .. import trees
from ..channel import Json
from ..process_groups import CaseGroup
from .network import Network
from .parallel import ParallelTrainer, ZeroTrainer

_SCHEDULER_KEYS = ("last_epoch", "base_lrs")


@dataclass
class Stateful:
    """One part of a job, with the two methods that `dcp.save` and `dcp.load` look for."""

    state_dict: Callable[[], Any]
    load_state_dict: Callable[[Any], None]


def _copy(tree: Any) -> Any:
    """Returns a copy of the tree in which each tensor has new memory, so no ties remain."""
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), tree)


class Job:
    """Trains deterministically, so that a resumed job can be compared bit for bit with another.

    Every member of the case must construct the job, and call its methods, together.
    """

    def __init__(self, request: Json, case_group: CaseGroup) -> None:
        groups = trees.decode(request["groups"])
        self._group_keys = {*groups[0], "initial_lr"}
        self._gamma = request["gamma"]
        self._member = case_group.members.index(dist.get_rank())
        self._position = 0  # The number of steps taken, which selects the next batch.
        self._dropout_seed = request["dropout_seed"]
        self._scheduler: Any = None
        network = Network(request["values"], request["tied"])
        self._network = network.to(case_group.gpus.use_device(case_group.mesh.device_type))
        for name in request["frozen"]:
            self._network.get_parameter(name).requires_grad_(False)
        kind = ZeroTrainer if request["parallel"] == "zero" else ParallelTrainer
        self._trainer = kind(self._network, request, groups, case_group)
        if request["scheduler"]:
            self.attach_scheduler()

    def train(self, steps: int) -> None:
        for _ in range(steps):
            self.backward()
            self._trainer.optimizer.step()
            self._trainer.model.zero_grad()
            self._network.move_center(self._position)
            self._position += 1
            self._dropout_seed = self._dropout_seed * 48_271 % (2**31 - 1)
            if self._scheduler is not None:
                self._scheduler.step()

    def backward(self) -> None:
        self._trainer.model.zero_grad()
        batch = self._network.batch(self._position, self._member)
        kept = self._network.dropout_mask(self._dropout_seed + self._member)
        self._trainer.model(batch, kept).backward()

    def freeze(self, name: str) -> None:
        self._trainer.parameters[name].requires_grad_(False)

    def attach_scheduler(self) -> None:
        optimizer = self._trainer.optimizer
        for group in optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])
        self._scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda epoch: self._gamma**epoch, last_epoch=self._position - 1
        )

    def statefuls(self) -> dict[str, Stateful]:
        """Returns the live job in the form that a subject's functions get."""
        trainer = self._trainer
        parts = {
            "model": Stateful(trainer.model_state, trainer.set_model_state),
            "optim": Stateful(self._optimizer_state, trainer.set_optimizer_state),
            "data": Stateful(lambda: {"position": self._position}, self._set_data_state),
            "rng": Stateful(lambda: {"seed": self._dropout_seed}, self._set_generator_state),
        }
        if self._scheduler is not None:
            parts["sched"] = Stateful(self._scheduler_state, self._set_scheduler_state)
        return parts

    def statefuls_that_copy(self) -> dict[str, Stateful]:
        """Like `statefuls`, but each part loads a copy. An optimizer keeps the tensors it gets."""

        def copying(part: Stateful) -> Stateful:
            return Stateful(part.state_dict, lambda state: part.load_state_dict(_copy(state)))

        return {key: copying(part) for key, part in self.statefuls().items()}

    def get_state(self) -> Any:
        """Returns a copy of the job's state, which later training does not change."""
        return _copy({key: part.state_dict() for key, part in self.statefuls().items()})

    def set_state(self, state: Any) -> None:
        for key, part in self.statefuls_that_copy().items():
            part.load_state_dict(state[key])

    # The next two methods leave out the keys that differ between PyTorch releases.

    def _optimizer_state(self) -> Any:
        state = self._trainer.optimizer_state()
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
