"""Writes tiny checkpoints with Transformers, PEFT, Accelerate and Lightning, and damaged copies.

Nothing is downloaded.
"""

import shutil
from pathlib import Path

import lightning
import torch
import torch.distributed.checkpoint as dcp
from accelerate import Accelerator
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from single_rank import single_rank
from tool_runs import halve
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


def gpt(seed=0):
    torch.manual_seed(seed)
    sizes = {"vocab_size": 64, "n_positions": 16, "n_embd": 16, "n_layer": 2, "n_head": 2}
    return GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


def copy(out, source, name):
    return Path(shutil.copytree(out / source, out / name))


def hugging_face(out):
    gpt().save_pretrained(out / "hf_single")
    gpt().half().save_pretrained(out / "hf_half")
    gpt().save_pretrained(out / "hf_sharded", max_shard_size="10KB")
    gpt().half().save_pretrained(copy(out, "hf_single", "hf_variant"), variant="fp16")
    gpt().half().save_pretrained(out / "hf_only_variant", variant="fp16", max_shard_size="5KB")
    gpt(1).save_pretrained(out / "hf_single_newer")
    gpt(1).save_pretrained(copy(out, "hf_sharded", "hf_resaved"))
    folder = copy(out, "hf_sharded", "hf_single_beside_shards")
    shutil.copy(out / "hf_single_newer/model.safetensors", folder)
    folder = copy(out, "hf_single", "hf_bin")
    (folder / "model.safetensors").unlink()
    torch.save(gpt().state_dict(), folder / "pytorch_model.bin")


def trainer(out):
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(64, (16, 8))]
    arguments = TrainingArguments(
        out / "trainer",
        max_steps=4,
        save_steps=2,
        per_device_train_batch_size=2,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    job = Trainer(gpt(), arguments, train_dataset=rows)
    job.train()
    halve(copy(out, "trainer/checkpoint-4", "trainer_optimizer_cut") / "optimizer.pt")
    folder = copy(out, "trainer/checkpoint-4", "trainer_optimizer_stale")
    for name in ("optimizer.pt", "scheduler.pt"):
        shutil.copy(out / "trainer/checkpoint-2" / name, folder)
    folder = copy(out, "trainer", "trainer_finished")
    job.save_model(folder)
    halve(folder / "checkpoint-4/model.safetensors")


def adapter(out):
    for name, seed in (("peft", 0), ("peft_other", 1)):
        config = LoraConfig(r=2, target_modules=["c_attn", "c_fc"], fan_in_fan_out=True)
        get_peft_model(gpt(seed), config).save_pretrained(out / name)
    save_file({}, copy(out, "peft", "peft_empty") / "adapter_model.safetensors", {"format": "pt"})


def accelerate(out):
    accelerator = Accelerator(cpu=True)
    models = [accelerator.prepare(torch.nn.Linear(4, 2)) for _ in range(2)]
    optimizer = accelerator.prepare(torch.optim.AdamW(models[0].parameters()))
    accelerator.register_for_checkpointing(torch.optim.lr_scheduler.StepLR(optimizer, 1))
    for step in (1, 2):
        accelerator.backward(models[0](torch.randn(4)).sum())
        optimizer.step()
        accelerator.save_state(out / f"accelerate_{step}")


class Regression(lightning.LightningModule):
    def __init__(self, rate=0.1):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(4, 1)

    def configure_model(self):
        """The sharded strategy demands this method."""

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.rate)


def lightning_run(out):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        out / "lightning", filename="{epoch}", save_top_k=-1, save_last="link"
    )
    options = {"accelerator": "cpu", "max_epochs": 2, "logger": False, "enable_progress_bar": False}
    batches = torch.utils.data.DataLoader(torch.randn(4, 4), batch_size=2)
    lightning.Trainer(callbacks=[saver], **options).fit(Regression(), batches)
    with single_rank():
        strategy = lightning.pytorch.strategies.ModelParallelStrategy(1, 1)
        job = lightning.Trainer(strategy=strategy, devices=1, enable_checkpointing=False, **options)
        job.fit(Regression(), batches)
        job.save_checkpoint(out / "sharded.ckpt")


def plain(out):
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8))
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(6, 4)).square().mean().backward()
    optimizer.step()
    weights = model.state_dict()
    torch.save(weights, out / "weights.pt")
    torch.save({"model": weights, "optim": optimizer.state_dict(), "epoch": 3}, out / "full.pt")
    dcp.save(weights, checkpoint_id=out / "weights_dcp", no_dist=True)


def write_all(out):
    for write in (hugging_face, trainer, adapter, accelerate, lightning_run, plain):
        write(out)
