"""A Lightning fit that keeps last.ckpt and resumes from it.

python lightning_fit.py --out DIR [--writer atomic]
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes beside the checkpoint, so that putting the file in place is a rename."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, Path(path).with_name("partial"))
        os.replace(Path(path).with_name("partial"), path)


class Autoencoder(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return (self.layers(batch[0]) - batch[0]).square().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=0.01)


parser = argparse.ArgumentParser()
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--writer", choices=["default", "atomic"], default="default")
args = parser.parse_args()

lightning.seed_everything(0)
loader = DataLoader(TensorDataset(torch.randn(8, 8)), batch_size=4)
model = Autoencoder()
trainer = lightning.Trainer(
    accelerator="cpu",
    max_epochs=3,
    callbacks=[ModelCheckpoint(args.out, save_last=True)],
    plugins=[AtomicCheckpointIO()] if args.writer == "atomic" else [],
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(model, loader, ckpt_path="last")
torch.save(model.state_dict(), args.out / "final.pt")
