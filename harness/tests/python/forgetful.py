"""A subject that saves and loads rightly, except for what PLANTED_BUG says that it loses.

A loss "in_state" is in what `load` returns. One "in_training" shows only in the next step.
"""

import os

import torch.distributed.checkpoint as dcp
from torch.optim.optimizer import register_optimizer_step_pre_hook

WHAT, _, WHERE = os.environ["PLANTED_BUG"].partition(" ")


def _lose(groups, entries):
    for group in groups:
        if WHAT == "lr":
            group["lr"] = group["initial_lr"]
        if WHAT == "update":
            group["lr"] = 0.0
    for entry in entries:
        for key in {"moments": ["exp_avg", "exp_avg_sq"], "step": ["step"]}.get(WHAT, []):
            entry[key].zero_()


def _before_next_step():
    def hook(optimizer, *arguments):
        if not is_due.pop("once", False):
            return
        _lose(optimizer.param_groups, optimizer.state.values())

    is_due = {"once": True}
    register_optimizer_step_pre_hook(hook)


def save(state, path, group, **options):
    dcp.save(state, checkpoint_id=path, process_group=group)


def load(state, path, group, **options):
    dcp.load(state, checkpoint_id=path, process_group=group)
    if WHERE == "in_state":
        _lose(state["optim"]["param_groups"], state["optim"]["state"].values())
    if WHERE == "in_training":
        _before_next_step()
