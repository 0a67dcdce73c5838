"""train.py OUT: a very small job that resumes from its checkpoint in the folder OUT."""

import sys
from pathlib import Path

import torch

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.AdamW(model.parameters())
checkpoint = Path(sys.argv[1], "checkpoint.pt")

done = 0
if checkpoint.exists():
    saved = torch.load(checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["step"]

for step in range(done + 1, 5):
    optimizer.zero_grad()
    model(torch.full([4], float(step))).square().sum().backward()
    optimizer.step()
    if step % 2 == 0:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        torch.save(state, checkpoint.with_suffix(".tmp"))
        checkpoint.with_suffix(".tmp").replace(checkpoint)
