"""Does not hold: Taking the state of an optimizer that has never stepped does not count as a step.

Expected: The train leaves every rank with the right keys, types and values.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
import sys
import tempfile
from datetime import timedelta
from types import SimpleNamespace

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.distributed.checkpoint.state_dict import (
    get_model_state_dict,
    get_optimizer_state_dict,
    set_model_state_dict,
    set_optimizer_state_dict,
)
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only

TIMEOUT = timedelta(seconds=22.5)
RUN_EMBED_WEIGHT_STEP = torch.tensor(1.0)


def reproduce(rank, folder, barrier):
    run = Job(
        seed=1620079855,
        wrap=lambda net: DistributedDataParallel(net, find_unused_parameters=True),
        optimizer=torch.optim.AdamW,
        groups=[
            {"params": ["embed.weight", "hidden.weight"], "lr": 0.01, "weight_decay": 0.05},
            {"params": ["hidden.bias", "head.bias", "spare"], "lr": 0.02, "weight_decay": 0.0},
        ],
        options={
            "maximize": False,
            "foreach": None,
            "differentiable": False,
            "fused": None,
            "betas": (0.9, 0.99),
            "eps": 1e-08,
            "amsgrad": False,
            "capturable": False,
            "decoupled_weight_decay": True,
        },
        frozen=["spare"],
        tied=True,
    )
    run.attach_scheduler(gamma=0.9)

    fresh = copy_of(run.state_dict())
    barrier.wait()

    # The step that fails.
    run.train(steps=1)
    expected = RUN_EMBED_WEIGHT_STEP
    expect_equal(
        run.state_dict()["optim"]["state"]["embed.weight"]["step"], expected,
        "run.state_dict()['optim']['state']['embed.weight']['step']",
    )


class Network(torch.nn.Module):
    """Has a tied weight, a parameter that the loss does not use, and a buffer."""

    def __init__(self, tied):
        super().__init__()
        self.embed = torch.nn.Embedding(11, 6)
        self.hidden = torch.nn.Linear(6, 6)
        self.head = torch.nn.Linear(6, 11)
        self.head.register_parameter("weight", self.embed.weight if tied else None)
        self.spare = torch.nn.Parameter(torch.rand(3))
        self.register_buffer("center", torch.rand(6))

    def forward(self, batch, kept):
        hidden = self.hidden((batch.sin() @ self.embed.weight).tanh() - self.center).tanh()
        weight = self.embed.weight if self.head.weight is None else self.head.weight
        output = torch.nn.functional.linear(hidden * kept, weight, self.head.bias)
        return (output - (batch * 1.7).cos()).square().mean()


class Job:
    """A training job whose every step follows from its state alone."""

    def __init__(self, seed, wrap, optimizer, groups, options, frozen, tied):
        torch.manual_seed(seed)
        self.network = Network(tied)
        for name in frozen:
            self.network.get_parameter(name).requires_grad_(False)
        self.model = wrap(self.network)
        self.parameters = dict(self.network.named_parameters())
        for group in groups:
            group.update(options, params=[self.parameters[name] for name in group["params"]])
        self.group_keys = {*groups[0], "initial_lr"}  # The others differ between releases.
        self.optimizer = optimizer(groups)
        self.scheduler = None
        self.data, self.rng = {"position": 0}, {"seed": seed}

    def attach_scheduler(self, gamma):
        for group in self.optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(
            self.optimizer, lambda epoch: gamma**epoch, self.data["position"] - 1
        )

    def backward(self):
        rank, device = dist.get_rank(), self.network.center.device
        batch = torch.arange(44.0).view(4, 11) * 0.37 + (1.3 * self.data["position"] + 0.71 * rank)
        draws = torch.rand(4, 6, generator=torch.Generator().manual_seed(self.rng["seed"] + rank))
        self.model.zero_grad()
        self.model(batch.to(device), draws.ge(0.25).to(device)).backward()

    def train(self, steps):
        for _ in range(steps):
            self.backward()
            self.optimizer.step()
            self.model.zero_grad()
            self.network.center.mul_(0.9).add_(0.01 * (self.data["position"] % 7 + 1))
            self.data["position"] += 1
            self.rng["seed"] = self.rng["seed"] * 48271 % (2**31 - 1)
            if self.scheduler:
                self.scheduler.step()

    def set_model(self, state):
        set_model_state_dict(self.model, state)

    def get_optim(self):
        state = get_optimizer_state_dict(self.model, self.optimizer)
        state["param_groups"] = [
            {key: value for key, value in group.items() if key in self.group_keys}
            for group in state["param_groups"]
        ]
        return state

    def set_optim(self, state):
        state = copy_of(state)  # An optimizer keeps the tensors that it is given.
        set_optimizer_state_dict(self.model, self.optimizer, optim_state_dict=state)

    def get_sched(self):
        return {key: self.scheduler.state_dict()[key] for key in ("last_epoch", "base_lrs")}

    def set_sched(self, state):
        self.scheduler.load_state_dict({**self.scheduler.state_dict(), **state})

    def parts(self):
        """Returns the job as Stateful objects."""
        parts = {
            "model": (lambda: get_model_state_dict(self.model), self.set_model),
            "optim": (self.get_optim, self.set_optim),
            "data": (self.data.copy, self.data.update),
            "rng": (self.rng.copy, self.rng.update),
            **({"sched": (self.get_sched, self.set_sched)} if self.scheduler else {}),
        }
        return {
            key: SimpleNamespace(state_dict=get, load_state_dict=put)
            for key, (get, put) in parts.items()
        }

    def state_dict(self):
        return {key: part.state_dict() for key, part in self.parts().items()}

    def load_state_dict(self, state):
        for key, part in self.parts().items():
            part.load_state_dict(copy_of(state[key]))


def copy_of(state):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), state)


def expect(condition, message):
    if not condition:
        raise AssertionError(f"rank {dist.get_rank()}: {message}")


def expect_equal(found, expected, name):
    problems = list(differences(found, expected, name))
    expect(not problems, "\n  ".join(problems))


def differences(found, expected, path):
    """Yields each way in which a state differs from the expected one."""
    if expected is ...:  # Training has just made this value.
        return
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in {**expected, **found}:
            if key not in found:
                yield f"{path}: expected the key {key!r}, found none"
            elif key not in expected:
                yield f"{path}: expected no key {key!r}, found one"
            else:
                yield from differences(found[key], expected[key], f"{path}[{key!r}]")
    elif type(found) is type(expected) in (list, tuple) and len(found) == len(expected):
        for i, pair in enumerate(zip(found, expected)):
            yield from differences(*pair, f"{path}[{i}]")
    elif {type(found), type(expected)} <= {torch.Tensor, torch.nn.Parameter}:
        forms = [f"{t.dtype} {list(t.shape)} on {t.device}" for t in (expected, found)]
        if forms[0] != forms[1]:
            yield f"{path}: expected {forms[0]}, found {forms[1]}"
        elif not found.is_meta and not torch.equal(bits(found), bits(expected)):
            if found.numel() > 24:
                i = (bits(found) != bits(expected)).nonzero()[0].item() // found.itemsize
                path += f".flatten()[{i}:{i + 4}]"
                found, expected = (t.flatten()[i : i + 4] for t in (found, expected))
            yield " ".join(f"{path}: expected {expected!r}, found {found!r}".split())
    elif type(found) is not type(expected) or repr(found) != repr(expected):
        yield f"{path}: expected {expected!r}, found {found!r}"


def bits(tensor):
    return tensor.detach().clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8)


def start_rank(rank, function, folder, ranks, barrier):
    torch.set_num_threads(1)
    torch.set_printoptions(precision=10)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    store = dist.FileStore(f"{folder}/{function.__name__}.store", ranks)
    barrier.wait()
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks, timeout=TIMEOUT)
    barrier.wait()
    function(rank, folder, barrier)
    barrier.wait()
    dist.destroy_process_group()


def launch(function, folder, ranks):
    barrier = mp.get_context("fork").Barrier(ranks)
    mp.start_processes(start_rank, (function, folder, ranks, barrier), ranks, start_method="fork")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        launch(reproduce, folder, ranks=2)
    print("OK")
