"""The rank's GPUs. It chooses as a C++ rank does (docs/gpu.md)."""

from __future__ import annotations

import gc
import os
import socket
from typing import Callable, List

import torch
import torch.distributed as dist

from .answers import Crash, Skip
from .channel import Json

# Gives a line of text to the other ranks, and returns every rank's in order.
Share = Callable[[str], List[str]]


def nccl_version() -> str:
    return "NCCL " + ".".join(map(str, torch.cuda.nccl.version()))


def _identity(gpu: int) -> str:
    uuid = getattr(torch.cuda.get_device_properties(gpu), "uuid", None)
    if uuid is None:  # In older releases.
        return f"{socket.gethostname()}/{os.environ.get('CUDA_VISIBLE_DEVICES')}/{gpu}"
    return str(uuid)


def _configure_nccl(hello: Json, shared: bool) -> None:
    if interface := hello.get("interface", "lo"):
        os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
    if shared:
        # NCCL refuses two ranks on one GPU of one host. Told that each is a host, it uses sockets.
        os.environ["NCCL_HOSTID"] = f"shardproof-rank-{hello['rank']}"
        os.environ["NCCL_NET"] = "Socket"
        os.environ["NCCL_MNNVL_ENABLE"] = "0"


class Gpus:
    def __init__(self, hello: Json, share: Share) -> None:
        self._count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        self._own = hello["local_rank"] % max(self._count, 1)
        self._shared = hello["local_ranks"] > self._count
        self._of_rank = [rank % max(self._count, 1) for rank in range(hello["ranks"])]
        self._of_rank[hello["rank"]] = self._own
        self.in_use: set[int] = set()  # Its own and any that a request has named, once one has.
        if hello["device"] == "cuda":
            self._meet(hello, share)
        if self._count:
            _configure_nccl(hello, self._shared)  # Under Gloo too: a mesh may bring in NCCL.
        os.environ["SHARDPROOF_DEVICE"] = str(self.device(hello["device"]))

    def _meet(self, hello: Json, share: Share) -> None:
        """A launcher may show each rank one GPU, so only identities tell whether ranks share."""
        if torch.version.cuda is None:
            raise Skip(f"PyTorch {torch.__version__} was built without CUDA")
        if hello["backend"] == "nccl" and not dist.is_nccl_available():
            raise Skip(f"PyTorch {torch.__version__} was built without NCCL")
        lines = share(f"{self._own} {_identity(self._own)}" if self._count else "")
        if "" in lines:
            whom = f" to rank {lines.index('')}" if self._count else ""
            raise Skip(f"no GPU is visible{whom}")
        numbers, identities = zip(*(line.split(" ", 1) for line in lines))
        self._of_rank = list(map(int, numbers))
        self._shared = len(set(identities)) < len(identities)

    def describe(self) -> Json:
        """For the answer to `hello`."""
        if not self._count:
            return {"devices": ["cpu", "meta"]}
        name = torch.cuda.get_device_properties(self._own).name
        return {
            "devices": ["cpu", "meta", "cuda", *(f"cuda:{gpu}" for gpu in range(self._count))],
            "own_gpu": f"cuda:{self._own}",
            "gpu": {"name": name, "shared": self._shared, "stand_in": False},
        }

    def name_on(self, rank: int) -> str:
        """What that rank calls its own GPU."""
        return f"cuda:{self._of_rank[rank]}"

    def device(self, name: str) -> torch.device:
        """The first mention of a GPU makes the rank's own current, on a stream of its own."""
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
        """Raises Crash after a fault such as an illegal address. It waits for nothing.

        CUDA reports such a fault at some later call, and at every call after that.
        """
        for gpu in self.in_use:
            try:
                torch.cuda.current_stream(gpu).query()
            except RuntimeError as error:
                raise Crash(f"left cuda:{gpu} unusable: {str(error).splitlines()[0]}") from None

    def release_cached_memory(self) -> None:
        """PyTorch's allocators keep freed memory, which other processes on the GPU then lack."""
        if self.in_use:
            gc.collect()
            torch.cuda.empty_cache()
            if hasattr(torch._C, "_host_emptyCache"):  # Pinned memory, from PyTorch 2.5.
                torch._C._host_emptyCache()
