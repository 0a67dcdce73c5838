"""Transformers' Trainer on a tiny GPT-2, or on a pretrained model.

python hf_trainer.py --out DIR [--choice complete] [--model distilbert/distilgpt2]

By default it resumes from the newest folder, as Trainer's own examples do.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    GPT2Config,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)
from transformers.trainer_utils import get_last_checkpoint


class MarkComplete(TrainerCallback):
    """Marks a checkpoint once every rank has written its files."""

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if torch.distributed.is_initialized():
            torch.distributed.barrier()
        if state.is_world_process_zero:
            Path(args.output_dir, f"checkpoint-{state.global_step}", "complete").touch()


def last_complete_checkpoint(out: Path) -> str | None:
    steps = [int(mark.parent.name.split("-")[1]) for mark in out.glob("checkpoint-*/complete")]
    return str(out / f"checkpoint-{max(steps)}") if steps else None


parser = argparse.ArgumentParser()
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--choice", choices=["newest", "complete"], default="newest")
parser.add_argument("--model", help="a pretrained model's name or folder")
args = parser.parse_args()
args.out.mkdir(exist_ok=True)

set_seed(0)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(0, 64, (64, 8))]
if args.model:
    model = AutoModelForCausalLM.from_pretrained(args.model)
else:
    config = GPT2Config(vocab_size=64, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    model = AutoModelForCausalLM.from_config(config)
arguments = TrainingArguments(
    str(args.out),
    max_steps=6,
    save_steps=2,
    per_device_train_batch_size=2,
    learning_rate=1e-4,
    use_cpu=True,
    report_to=[],
    disable_tqdm=True,
)
if args.choice == "complete":
    trainer = Trainer(model, arguments, train_dataset=rows, callbacks=[MarkComplete()])
    trainer.train(resume_from_checkpoint=last_complete_checkpoint(args.out))
else:
    trainer = Trainer(model, arguments, train_dataset=rows)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(str(args.out)))
if trainer.is_world_process_zero():
    torch.save(model.state_dict(), args.out / "final.pt")
