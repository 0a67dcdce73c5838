"""loop.py OUT [TRAIT...]: a PyTorch job on one process that saves atomically.

A trait adds something to the job. One that starts with "loses_" plants a bug in the load.
"""

import copy
import os
import random
import sys
import time
import types
from pathlib import Path

import torch
from torch import nn

# Optimizers import the compiler, which would double the time of each start.
torch._dynamo = sys.modules["torch._dynamo"] = types.SimpleNamespace(
    disable=lambda function, *_, **__: function, graph_break=lambda: None
)

OUT, TRAITS = Path(sys.argv[1]), set(sys.argv[2:])
PASSES = 2 if "accumulates" in TRAITS else 1
torch.set_num_threads(1)
data = torch.randn(20, 4, 6, generator=torch.Generator().manual_seed(1))
if "unseeded" not in TRAITS:
    torch.manual_seed(0)
    random.seed(0)

dropout = nn.Dropout(0.0 if "no_dropout" in TRAITS else 0.3)
model = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), dropout, nn.Linear(8, 6))
critic = nn.Sequential(nn.Linear(6, 1))
average = copy.deepcopy(model).requires_grad_(False)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
if "plain_sgd" in TRAITS:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1, momentum=0.9)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(step, 9) / 9)
scaler = torch.amp.GradScaler("cpu", growth_interval=2, enabled="scaler" in TRAITS)
parts = {
    "model": model,
    "optimizer": optimizer,
    "scheduler": scheduler,
    "critic": critic,
    "critic_optimizer": critic_optimizer,
    "average": average,
    "scaler": scaler,
}
counters = {"batch": 0, "position": 0, "annealing": 0}
flat_average = torch.zeros(8, 6)


def save():
    state = {name: part.state_dict() for name, part in parts.items()}
    state.update(counters, rng=torch.get_rng_state(), flat_average=flat_average)
    state["gradients"] = [each.grad for each in model.parameters()]
    state["stamp"] = torch.tensor(time.time(), dtype=torch.float64)
    if "draws_in_python" in TRAITS:
        state["python"] = random.getstate()
    torch.save(state, OUT / "new")
    os.replace(OUT / "new", OUT / "latest.pt")


def load():
    state = torch.load(OUT / "latest.pt", weights_only=False)
    state = {name: value for name, value in state.items() if f"loses_{name}" not in TRAITS}
    if "loses_buffers" in TRAITS:
        state["model"].update(model.named_buffers())
    if "loses_a_bias" in TRAITS:
        state["model"]["3.bias"] = model[3].bias
    for name in parts.keys() & state.keys():
        parts[name].load_state_dict(state[name])
    counters.update({name: state[name] for name in counters.keys() & state.keys()})
    flat_average.copy_(state.get("flat_average", flat_average))
    torch.set_rng_state(state.get("rng", torch.get_rng_state()))
    random.setstate(state.get("python", random.getstate()))
    for parameter, gradient in zip(model.parameters(), state.get("gradients", ())):
        parameter.grad = gradient


def evaluate():
    with torch.no_grad():
        model.eval()(data[0])
    model.train()


def train_on(batch):
    if "two_optimizers" in TRAITS:
        critic_optimizer.zero_grad()
        critic(batch).square().mean().backward()
        critic_optimizer.step()
    loss = (model(batch) - batch).square().mean() * (1 + counters["annealing"] / 10)
    if "draws_in_python" in TRAITS:
        loss = loss * (1 + random.random())
    if "noisy" in TRAITS:
        loss = loss * (1 + random.SystemRandom().random() / 1000)
    scaler.scale(loss).backward()
    for name in counters:
        counters[name] += 1
    if counters["batch"] % PASSES == 0:
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        scheduler.step()
        with torch.no_grad():
            flat_average.lerp_(model[0].weight, 0.1 if "flat_average" in TRAITS else 0.0)
            for mean, weight in zip(average.parameters(), model.parameters()):
                mean.lerp_(weight, 0.1 if "average" in TRAITS else 0.0)


if (OUT / "latest.pt").exists():
    if "tries_a_step" in TRAITS:
        model(data[0]).sum().backward()
        optimizer.step()
    if "creates_state" in TRAITS:
        for each in model.parameters():
            each.grad = torch.zeros_like(each)
        optimizer.step()
    load()
    if "evaluates" in TRAITS:
        evaluate()
while counters["batch"] < 8 * PASSES:
    train_on(data[counters["position"]])
    if counters["batch"] in (3 * PASSES + PASSES - 1, 6 * PASSES):
        save()
    if "evaluates" in TRAITS and counters["batch"] % 2 == 0:
        evaluate()
print("weights", float(sum(each.detach().double().sum() for each in model.parameters())))
