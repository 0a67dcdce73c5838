"""FSDP2 with torch.distributed.checkpoint, saving in the foreground or with async_save.

torchrun --standalone --nproc-per-node 2 fsdp2_dcp.py --out DIR [--mode async]
"""

from __future__ import annotations

import argparse
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

parser = argparse.ArgumentParser()
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--mode", choices=["plain", "async"], default="plain")
args = parser.parse_args()
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
# A save in the background must not share a group with the training's collectives.
save_group = dist.new_group(backend="gloo")

torch.manual_seed(0)
data = torch.randn(8, 12, 8)
model = nn.Sequential(nn.Linear(8, 17), nn.Tanh(), nn.Linear(17, 8))
fully_shard(model, mesh=init_device_mesh("cpu", (ranks,)))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)


def state(step: int) -> dict[str, Any]:
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": moments, "scheduler": scheduler, "step": step}


# DCP writes .metadata last, and renames it into place. A folder without it is not a checkpoint.
finished = [marker.parent for marker in args.out.glob("step-*/.metadata")]
step = 0
if finished:
    saved = state(0)
    dcp.load(saved, checkpoint_id=max(finished, key=lambda path: int(path.name[len("step-") :])))
    set_state_dict(
        model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
    )
    step = saved["step"]

pending: Future[Any] | None = None
while step < len(data):
    batch = data[step].chunk(ranks)[rank]
    optimizer.zero_grad()
    (model(batch) - batch).square().mean().backward()
    optimizer.step()
    scheduler.step()
    step += 1
    if step % 3 == 0:
        if pending:
            pending.result()
        save = dcp.async_save if args.mode == "async" else dcp.save
        result = save(
            state(step), checkpoint_id=args.out / f"step-{step}", process_group=save_group
        )
        pending = result if args.mode == "async" else None
if pending:
    pending.result()
dist.destroy_process_group()
