"""A loop on Accelerate, which saves with save_state.

python accelerate_loop.py --out DIR [--choice complete]

By default it resumes from the newest folder, as Accelerate's own examples do.
"""

import argparse
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--choice", choices=["newest", "complete"], default="newest")
args = parser.parse_args()

accelerator = Accelerator(cpu=True)
set_seed(0)
# Without a generator of its own, the loader would draw from the restored one that dropout uses.
loader = DataLoader(TensorDataset(torch.randn(32, 8)), batch_size=4, generator=torch.Generator())
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 8))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)

step = max((int(folder.name[len("step-") :]) for folder in args.out.glob("step-*")), default=0)
if step:
    accelerator.load_state(str(args.out / f"step-{step}"))
for (batch,) in accelerator.skip_first_batches(loader, step):
    optimizer.zero_grad()
    accelerator.backward((model(batch) - batch).square().mean())
    optimizer.step()
    scheduler.step()
    step += 1
    if step % 3 == 0 and args.choice == "newest":
        accelerator.save_state(str(args.out / f"step-{step}"))
    elif step % 3 == 0:
        accelerator.save_state(str(args.out / "partial"))
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            (args.out / "partial").rename(args.out / f"step-{step}")
if accelerator.is_main_process:
    torch.save(accelerator.unwrap_model(model).state_dict(), args.out / "final.pt")
