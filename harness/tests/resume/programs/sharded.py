"""sharded.py OUT RANKS ddp|fsdp [loses_optimizer]: a job on several ranks that saves with DCP.

It forks its ranks once PyTorch is imported, which costs less than torchrun.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

OUT, RANKS, KIND, BUGS = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4:]


def train(rank, meeting_place):
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{meeting_place}/store", rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    data = torch.randn(5, 4, 3, 7)
    model = nn.Sequential(nn.Linear(7, 65), nn.Tanh(), nn.Linear(65, 7))
    if KIND == "fsdp":
        fully_shard(model, mesh=init_device_mesh("cpu", (RANKS,)))
    else:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    def state():
        return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer)))

    step = 0
    if (OUT / "done").exists():
        saved, step = state(), 2
        dcp.load({"model": saved["model"]} if BUGS else saved, checkpoint_id=OUT / "step-2")
        set_state_dict(
            model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
        )
    while step < 5:
        optimizer.zero_grad()
        (model(data[step, rank]) - data[step, rank]).square().mean().backward()
        optimizer.step()
        step += 1
        if step == 2:
            dcp.save(state(), checkpoint_id=OUT / "step-2")
            if rank == 0:
                (OUT / "done").touch()
    dist.destroy_process_group()


with tempfile.TemporaryDirectory() as folder:
    context = multiprocessing.get_context("fork")
    ranks = [context.Process(target=train, args=(rank, folder)) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
sys.exit(any(process.exitcode for process in ranks))
