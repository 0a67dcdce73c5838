"""FSDP2 with shardproof_torch, saving to one folder in the foreground or the background.

python fsdp2_bindings.py --out DIR [--mode async] [--ranks 2]
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import shardproof_torch


class Trainer:
    """It is Stateful, so a save calls `state_dict`, and a load `load_state_dict` too."""

    def __init__(self, ranks: int) -> None:
        self.model = nn.Sequential(nn.Linear(8, 17), nn.Dropout(0.2), nn.Linear(17, 8))
        fully_shard(self.model, mesh=init_device_mesh("cpu", (ranks,)))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=0.01)
        self.step = 0

    def state_dict(self) -> dict[str, Any]:
        model, optimizer = get_state_dict(self.model, self.optimizer)
        return {"model": model, "optim": optimizer, "step": self.step, "rng": torch.get_rng_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        parts = {"model_state_dict": state["model"], "optim_state_dict": state["optim"]}
        set_state_dict(self.model, self.optimizer, **parts)
        torch.set_rng_state(state["rng"])
        self.step = state["step"]


def train(rank: int, args: argparse.Namespace, store: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=args.ranks)
    torch.manual_seed(0)
    data = torch.randn(5, args.ranks, 4, 8)
    trainer = Trainer(args.ranks)
    torch.manual_seed(1 + rank)
    if (args.out / ".metadata").exists():
        shardproof_torch.load({"trainer": trainer}, checkpoint_id=args.out)

    save = shardproof_torch.async_save if args.mode == "async" else shardproof_torch.save
    pending = None
    for batch in data[trainer.step :, rank]:
        trainer.optimizer.zero_grad()
        (trainer.model(batch) - batch).square().mean().backward()
        trainer.optimizer.step()
        trainer.step += 1
        if trainer.step % 2 == 0:
            if pending:
                pending.result()
            pending = save({"trainer": trainer}, checkpoint_id=args.out, keep_per_rank=["*/rng"])
    if pending:
        pending.result()
    dist.destroy_process_group()


parser = argparse.ArgumentParser()
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--mode", choices=["plain", "async"], default="plain")
parser.add_argument("--ranks", type=int, default=2)
options = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(
        train, (options, f"{folder}/store"), options.ranks, start_method="fork"
    )
