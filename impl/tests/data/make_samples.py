"""Writes the samples that README.md attributes to it, with the PyTorch that runs it.

Usage: make_samples.py CASE...
"""

import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed._shard.sharded_tensor import Shard, init_from_local_shards

VERSION = torch.__version__.split("+")[0].split(".post")[0]
WEIGHT = torch.arange(20.0).reshape(5, 4)
PLAIN = {"transposed": torch.arange(6, dtype=torch.int16).reshape(2, 3).t(), "step": 7}


def writer_for(case, folder):
    if case == "safetensors_with_objects":
        safetensors = dcp.filesystem.SerializationFormat.SAFETENSORS
        return dcp.FileSystemWriter(folder, serialization_format=safetensors)
    if case == "no_crc":
        torch.serialization.set_crc32_options(False)
    return dcp.FileSystemWriter(folder)


def save(rank, case, folder, meeting):
    dist.init_process_group("gloo", init_method=f"file://{meeting}", rank=rank, world_size=2)
    rows = Shard.from_tensor_and_offsets(WEIGHT.split(3)[rank].clone(), [3 * rank, 0], rank)
    state = {"weight": init_from_local_shards([rows], 5, 4), **PLAIN}
    if case == "safetensors_with_objects":
        state["transposed"] = state["transposed"].contiguous()
    dcp.save_state_dict(state, writer_for(case, folder))
    dist.destroy_process_group()


def describe(key, value):
    if not isinstance(value, torch.Tensor):
        kind = f"builtins.{type(value).__name__}"
        return {"path": [key], "kind": "object", "type": kind, "json": value}
    return {
        "path": [key],
        "kind": "tensor",
        "dtype": str(value.dtype).split(".")[1],
        "shape": list(value.shape),
        "sha256": hashlib.sha256(value.contiguous().numpy().tobytes()).hexdigest(),
    }


def main():
    os.chdir(Path(__file__).parent)  # The index records the folder's path.
    for case in sys.argv[1:]:
        sample = Path(f"torch-{VERSION}") / case
        with tempfile.TemporaryDirectory() as scratch:
            arguments = (case, str(sample / "checkpoint"), f"{scratch}/meeting")
            torch.multiprocessing.spawn(save, arguments, nprocs=2)
        items = {key: describe(key, value) for key, value in {"weight": WEIGHT, **PLAIN}.items()}
        expected = {"torch": VERSION, "case": case, "world_size": 2, "items": items}
        (sample / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
