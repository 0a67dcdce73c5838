"""Hooks PyTorch's module calls and optimizer steps, and writes one report for each step.

docs/protocol.md describes the report. Everything that a step starts from is digested before the
step uses it: buffers at the forward pass, and the rest just before the optimizer's step.
"""

from __future__ import annotations

import json
import os
import platform
import sys
import traceback
import warnings
import zlib
from dataclasses import dataclass, field
from typing import Any, Callable

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .digests import Digest, digest_all, digest_tensor, leaves, local_part
from .models import Model, Models

# The first four choose a kernel, and PyTorch itself changes them in a load.
_NOT_SETTINGS = {"foreach", "fused", "capturable", "differentiable", "params", "param_names"}
_MOST_INPUTS = 64


@dataclass
class _Calls:
    """What one model's forward passes have shown since the last step."""

    first_buffers: dict[str, Digest] | None = None
    last_buffers: dict[str, Digest] = field(default_factory=dict)
    is_training: bool = True
    wants_inputs: bool = True


@dataclass
class _Start:
    """The state at the start of a step, by each parameter's id."""

    optimizer: torch.optim.Optimizer
    settings: dict[str, Digest]
    weights: dict[int, Digest | None]
    state: dict[int, dict[str, Digest]] = field(default_factory=dict)


def _parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _generators() -> dict[str, int]:
    """Digests the state of each global generator that the program has loaded."""
    states: dict[str, object] = {"torch's": torch.get_rng_state().tolist()}
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call, unused-ignore]
        states["CUDA's"] = torch.cuda.get_rng_state().tolist()
    if "random" in sys.modules:
        states["Python's"] = sys.modules["random"].getstate()[1]
    if "numpy.random" in sys.modules:
        state = sys.modules["numpy.random"].get_state(legacy=False)["state"]
        states["NumPy's"] = [getattr(each, "tolist", each.__str__)() for each in state.values()]
    return {name: zlib.crc32(repr(state).encode()) for name, state in states.items()}


def _rank_and_count() -> tuple[int, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return int(os.environ.get("RANK") or 0), int(os.environ.get("WORLD_SIZE") or 1)


def _send(report: dict[str, object]) -> None:
    """`resume` intercepts this write, which orders the report among the program's file calls."""
    descriptor = os.open(os.environ["SHARDPROOF_STEPS"], os.O_WRONLY)
    try:
        os.write(descriptor, json.dumps(report).encode())
    finally:
        os.close(descriptor)


def _guarded(hook: Callable[..., None]) -> Callable[..., None]:
    """Keeps a hook out of compiled graphs, and its failures out of the program."""
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)

    def run(*arguments: Any) -> None:
        if is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call, unused-ignore]
            return
        try:
            hook(*arguments)
        except Exception:
            _send({"error": traceback.format_exc()})

    return run


class StepWatcher:
    def __init__(self) -> None:
        self._models = Models()
        self._calls: dict[Model, _Calls] = {}
        self._trained: list[Model] = []
        self._inputs: list[int] = []
        self._start: _Start | None = None

    def install(self) -> None:
        if "SHARDPROOF_STEPS" not in os.environ:
            return
        warnings.filterwarnings(
            "ignore", "Using `torch.compile.module.` when there are global hooks"
        )
        torch.nn.modules.module.register_module_forward_pre_hook(_guarded(self._before_forward))
        register_optimizer_step_pre_hook(_guarded(self._before_step))
        register_optimizer_step_post_hook(_guarded(self._after_step))

    def _before_forward(self, module: torch.nn.Module, arguments: tuple[object, ...]) -> None:
        if torch._C._are_functorch_transforms_active():
            return
        model = self._models.owner_of(module)
        if model is None:
            return
        calls = self._calls.setdefault(model, _Calls())
        if not torch.is_grad_enabled():
            return  # Evaluation, which a resumed run may do at other times.
        if model.module() is module or calls.first_buffers is None:
            calls.last_buffers = model.digest_buffers()
            if calls.first_buffers is None:
                calls.first_buffers = calls.last_buffers
            calls.is_training, calls.wants_inputs = module.training, True
        # The hook is not shown keyword arguments, so the inputs may first appear in an inner call.
        if calls.wants_inputs:
            tensors = [each for _, each in leaves("", arguments) if isinstance(each, torch.Tensor)]
            inputs = [digest_tensor(each) for each in tensors if each.grad_fn is None]
            calls.wants_inputs = not tensors
            if inputs:
                self._inputs = [*self._inputs[-_MOST_INPUTS:], zlib.crc32(repr(inputs).encode())]

    def _before_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        # An optimizer that wraps another counts as one, and the inner one may hold the state.
        if self._start is None:
            groups = [
                {name: value for name, value in group.items() if name not in _NOT_SETTINGS}
                for group in optimizer.param_groups
            ]
            weights = {id(each): digest_tensor(each) for each in _parameters_of(optimizer)}
            self._start = _Start(optimizer, digest_all("", groups), weights)
        for parameter, state in list(optimizer.state.items()):
            if id(parameter) not in self._start.state:
                self._start.state[id(parameter)] = digest_all("", state)

    def _after_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        start = self._start
        if start is None or start.optimizer is not optimizer:
            return
        self._start = None
        if self._is_training_step(optimizer):
            report = self._report(start)
            self._calls, self._inputs = {}, []
            _send(report)

    def _is_training_step(self, optimizer: torch.optim.Optimizer) -> bool:
        """To create an optimizer's state before a load, programs step it on zero gradients."""
        gradients = [each.grad for each in _parameters_of(optimizer) if each.grad is not None]
        is_still = all(group.get("lr") == 0 for group in optimizer.param_groups)
        has_run = any(calls.first_buffers is not None for calls in self._calls.values())
        if has_run and not is_still:
            return True
        return any(bool(local_part(each).to_dense().ne(0).any()) for each in gradients)

    def _report(self, start: _Start) -> dict[str, object]:
        parameters = _parameters_of(start.optimizer)
        self._models.qualify(list(self._calls), set(start.weights))
        before: dict[str, Digest | None] = {}
        names: dict[int, str] = {}
        for model in dict.fromkeys([*self._calls, *self._trained]):
            for name, parameter in model.parameters():
                if id(parameter) in start.weights:
                    names.setdefault(id(parameter), model.qualifier + name)
                    if model not in self._trained:
                        self._trained.append(model)
                elif model in self._calls:
                    before[f"model/{model.qualifier}{name}"] = digest_tensor(parameter)
        unowned = zlib.crc32(repr([tuple(each.shape) for each in parameters]).encode())
        after: dict[str, Digest | None] = {}
        for index, parameter in enumerate(parameters):
            name = names.setdefault(id(parameter), f"{{parameters {unowned:08x}}}{index}")
            before[f"model/{name}"] = start.weights.get(id(parameter))
            after[f"model/{name}"] = digest_tensor(parameter)
            for key, digest in start.state.get(id(parameter), {}).items():
                before[f"optimizer/state/{name}{key}"] = digest
        identity = f"{{optimizer {zlib.crc32(repr(sorted(after)).encode()):08x}}}"
        for key, digest in start.settings.items():
            before[f"optimizer/param_groups/{identity}{key[1:]}"] = digest
        first_buffers, last_buffers = {}, {}
        for model, calls in self._calls.items():
            if calls.first_buffers is None:
                calls.first_buffers = calls.last_buffers = model.digest_buffers()
            prefix = f"model/{model.qualifier}"
            first_buffers.update({prefix + key: each for key, each in calls.first_buffers.items()})
            last_buffers.update({prefix + key: each for key, each in calls.last_buffers.items()})
        rank, ranks = _rank_and_count()
        gradients = [each.grad for each in parameters if each.grad is not None] if ranks > 2 else []
        return {
            "rank": rank,
            "ranks": ranks,
            "versions": {"torch": torch.__version__, "python": platform.python_version()},
            "optimizer": identity,
            "before": {key: each for key, each in before.items() if each},
            "after": {key: each for key, each in after.items() if each},
            "first_buffers": first_buffers,
            "last_buffers": last_buffers,
            "copies": self._models.digest_copies(self._trained),
            "inputs": self._inputs,
            "generators": _generators(),
            "is_training": all(calls.is_training for calls in self._calls.values()),
            "gradient_norms": [
                repr(float(local_part(each).to_dense().abs().double().norm())) for each in gradients
            ],
            "is_half_precision": any(each.element_size() < 4 for each in gradients),
        }
