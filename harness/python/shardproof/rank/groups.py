"""Process groups and device meshes."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from .answers import Skip
from .channel import Json
from .gpus import Gpus

_TIME_TO_CONNECT = timedelta(seconds=110)

# `dcp.async_save` refuses a group that has no backend for the CPU.
_BACKENDS = {"gloo": "gloo", "nccl": "cpu:gloo,cuda:nccl"}


@dataclass(frozen=True)
class Team:
    """The ranks that take part in a case."""

    members: list[int]
    group: dist.ProcessGroup
    mesh: DeviceMesh
    gpus: Gpus


class Groups:
    """Every rank must make the same calls in the same order, whether it is a member or not."""

    def __init__(self, hello: Json, gpus: Gpus):
        if interface := hello.get("interface", "lo"):
            os.environ["GLOO_SOCKET_IFNAME"] = interface
        self._rank = hello["rank"]
        self._ranks = hello["ranks"]
        self._backend = hello["backend"]
        self._device = hello["device"]
        self._gpus = gpus
        self._store = dist.FileStore(os.path.join(hello["meeting_folder"], "store"), self._ranks)
        self._store.set_timeout(_TIME_TO_CONNECT)
        self._meetings = 0
        self._teams: dict[object, Team] = {}
        self._connect()

    def renew(self) -> None:
        """Replaces every group, and with it whatever a failed call left in flight."""
        if self._teams:
            self._teams.clear()
            dist.destroy_process_group()
            self._connect()

    def join(self, members: list[int], mesh_shape: list[int], seconds: float) -> Team:
        if members != sorted(members):
            raise Skip("PyTorch orders a group's ranks by number, and these members are not sorted")
        # In older releases a send or receive keeps the timeout that its group was made with.
        key = (tuple(members), tuple(mesh_shape), seconds)
        if key not in self._teams:
            # A short timeout would also limit connecting, so nobody starts before all are here.
            self._meet()
            group = dist.new_group(members, timeout=timedelta(seconds=max(seconds, 1)))
            mesh = DeviceMesh(self._device, torch.tensor(members).reshape(mesh_shape))
            self._gpus.make_own_current()  # In older releases a mesh picks a GPU for itself.
            self._teams[key] = Team(members, group, mesh, self._gpus)
        return self._teams[key]

    def _meet(self) -> dist.Store:
        """Waits for all ranks, and returns a store that nothing has used."""
        self._meetings += 1
        store = dist.PrefixStore(f"meeting-{self._meetings}", self._store)
        store.set(f"here-{self._rank}", "")
        store.wait([f"here-{rank}" for rank in range(self._ranks)])
        return store

    def _connect(self) -> None:
        # Told its GPU, NCCL connects now, and not within some step's deadline.
        eager = {"device_id": self._gpus.device("cuda")} if self._backend == "nccl" else {}
        dist.init_process_group(
            _BACKENDS[self._backend],
            store=self._meet(),
            rank=self._rank,
            world_size=self._ranks,
            timeout=_TIME_TO_CONNECT,
            **eager,
        )


def set_timeout(team: Team, seconds: float) -> None:
    """Limits the waits of every group that a member's call may use."""
    setter = getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout
    along_mesh = [team.mesh.get_group(dim) for dim in range(team.mesh.ndim)]
    for group in (dist.group.WORLD, team.group, *along_mesh):
        setter(timedelta(seconds=seconds), group)
