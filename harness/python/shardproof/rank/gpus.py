"""Chooses the rank's own GPU, by the same rules as a C++ rank (docs/gpu.md).

A rank creates no CUDA context until a request names a GPU, so a run on the CPU leaves the GPUs
alone.
"""

from __future__ import annotations

import gc
import os
import socket
from typing import Callable, List

import torch
import torch.distributed as dist

from .channel import Json
from .errors import Crash, Skip

# Sends a line of text to the other ranks, and returns every rank's line in the order of ranks.
Exchange = Callable[[str], List[str]]


def nccl_version() -> str:
    return "NCCL " + ".".join(map(str, torch.cuda.nccl.version()))


def _identity(gpu: int) -> str:
    """Returns a text that is equal on two ranks exactly if they mean the same physical GPU."""
    uuid = getattr(torch.cuda.get_device_properties(gpu), "uuid", None)
    if uuid is None:  # Older releases of PyTorch do not expose it.
        return f"{socket.gethostname()}/{os.environ.get('CUDA_VISIBLE_DEVICES')}/{gpu}"
    return str(uuid)


def _configure_nccl(hello: Json, shared: bool) -> None:
    if interface := hello.get("interface", "lo"):
        os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
    if shared:
        # NCCL refuses two ranks on one GPU of one host. If each rank claims to be a host of its
        # own, NCCL accepts them and uses sockets.
        os.environ["NCCL_HOSTID"] = f"shardproof-rank-{hello['rank']}"
        os.environ["NCCL_NET"] = "Socket"
        os.environ["NCCL_MNNVL_ENABLE"] = "0"


class Gpus:
    """The GPUs that this rank can see, and those that it has used."""

    def __init__(self, hello: Json, exchange: Exchange) -> None:
        """Sets NCCL's environment variables, so it must run before any process group exists."""
        self._count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        self._own = hello["local_rank"] % max(self._count, 1)
        self._shared = hello["local_ranks"] > self._count
        self._of_rank = [rank % max(self._count, 1) for rank in range(hello["ranks"])]
        self._of_rank[hello["rank"]] = self._own
        # This stays empty until a request names a GPU. From then on it holds the rank's own GPU
        # and every GPU that has been named.
        self.in_use: set[int] = set()
        if hello["device"] == "cuda":
            self._identify_gpus(hello, exchange)
        if self._count:
            # This is needed under Gloo too, because a device mesh may create NCCL groups.
            _configure_nccl(hello, self._shared)
        os.environ["SHARDPROOF_DEVICE"] = str(self.use_device(hello["device"]))

    def _identify_gpus(self, hello: Json, exchange: Exchange) -> None:
        """Learns each rank's GPU, and whether any two ranks share one.

        A launcher may show each rank a single GPU as number 0, so the numbers alone cannot tell.
        """
        if torch.version.cuda is None:
            raise Skip(f"PyTorch {torch.__version__} was built without CUDA")
        if hello["backend"] == "nccl" and not dist.is_nccl_available():
            raise Skip(f"PyTorch {torch.__version__} was built without NCCL")
        lines = exchange(f"{self._own} {_identity(self._own)}" if self._count else "")
        if "" in lines:
            whom = f" to rank {lines.index('')}" if self._count else ""
            raise Skip(f"no GPU is visible{whom}")
        numbers, identities = zip(*(line.split(" ", 1) for line in lines))
        self._of_rank = list(map(int, numbers))
        self._shared = len(set(identities)) < len(identities)

    def describe(self) -> Json:
        """Returns the fields about devices for the reply to `hello`."""
        if not self._count:
            return {"devices": ["cpu", "meta"]}
        name = torch.cuda.get_device_properties(self._own).name
        return {
            "devices": ["cpu", "meta", "cuda", *(f"cuda:{gpu}" for gpu in range(self._count))],
            "own_gpu": f"cuda:{self._own}",
            "gpu": {"name": name, "shared": self._shared, "stand_in": False},
        }

    def name_on(self, rank: int) -> str:
        """Returns the name under which that rank knows its own GPU."""
        return f"cuda:{self._of_rank[rank]}"

    def use_device(self, name: str) -> torch.device:
        """Returns the named device, where plain "cuda" means the rank's own GPU.

        The first use of any GPU makes the rank's own GPU current, on a new stream. Raises Skip if
        the device is missing or unusable.
        """
        device = torch.device(name)
        if device.type != "cuda":
            return device
        gpu = self._own if device.index is None else device.index
        if gpu >= self._count:
            raise Skip(f"the ranks have no {name} device")
        if not self.in_use:
            try:
                torch.cuda.set_device(self._own)
                torch.cuda.set_stream(torch.cuda.Stream(self._own, priority=-1))
            except RuntimeError as error:
                raise Skip(f"cannot use cuda:{self._own}: {str(error).splitlines()[0]}") from None
        self.in_use |= {self._own, gpu}
        return torch.device("cuda", gpu)

    def make_own_current(self) -> None:
        if self.in_use:
            torch.cuda.set_device(self._own)

    def check_usable(self) -> None:
        """Raises Crash after a fatal CUDA error, such as an illegal address. It does not block.

        CUDA reports such an error at some later call, and at every call after that.
        """
        for gpu in self.in_use:
            try:
                torch.cuda.current_stream(gpu).query()
            except RuntimeError as error:
                raise Crash(f"left cuda:{gpu} unusable: {str(error).splitlines()[0]}") from None

    def release_cached_memory(self) -> None:
        """Returns the freed memory that PyTorch caches, so that other processes can have it."""
        if self.in_use:
            gc.collect()
            torch.cuda.empty_cache()
            if hasattr(torch._C, "_host_emptyCache"):  # It frees pinned memory, from PyTorch 2.5.
                torch._C._host_emptyCache()
