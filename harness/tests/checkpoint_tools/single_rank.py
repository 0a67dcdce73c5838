"""A process group of this process alone, for the code that needs one to write a checkpoint."""

import contextlib
import os

import torch.distributed as dist


@contextlib.contextmanager
def single_rank():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        yield
    finally:
        dist.destroy_process_group()
