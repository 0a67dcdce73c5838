"""Writes the DeepSpeed checkpoints in `deepspeed/`, which the tests read.

DeepSpeed is too heavy to install for every test run, so the files of release 0.20.4 are kept. To
write them again, install it and run, with an empty folder:

    DS_ACCELERATOR=cpu torchrun --standalone --nproc-per-node 2 make_deepspeed_sample.py FOLDER
"""

import sys
from pathlib import Path

import deepspeed
import torch


def save(stage: int, folder: Path) -> None:
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 2)
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.AdamW(model.parameters()),
        config={"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": stage}},
    )
    engine.backward(engine(torch.ones(1, 4)).sum())
    engine.step()
    engine.save_checkpoint(folder)
    if engine.global_rank == 0:
        for script in folder.glob("*.py"):  # These are copies of DeepSpeed's own code.
            script.unlink()


if __name__ == "__main__":
    deepspeed.init_distributed("gloo")
    for zero_stage in (2, 3):
        save(zero_stage, Path(sys.argv[1]) / f"zero{zero_stage}")
