"""Creates the default process group, and the group and device mesh that each case runs on."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from .channel import Json
from .errors import Skip
from .gpus import Gpus

_TIME_TO_CONNECT = timedelta(seconds=110)

# `dcp.async_save` refuses a group that has no backend for the CPU.
_BACKENDS = {"gloo": "gloo", "nccl": "cpu:gloo,cuda:nccl"}

_UNSORTED = "PyTorch orders a group's ranks by number, and these members are not sorted"


@dataclass(frozen=True)
class CaseGroup:
    """The ranks that take part in a case, which are its members, and their means to communicate."""

    members: list[int]  # Global rank numbers, in the row-major order of the mesh.
    process_group: dist.ProcessGroup
    mesh: DeviceMesh
    gpus: Gpus
    submeshes: list[DeviceMesh]

    def mesh_of(self, tensor: Json) -> DeviceMesh:
        """Returns the mesh of a tensor in a `build` request."""
        if "submesh" not in tensor:
            return self.mesh
        wanted = _arranged(tensor["submesh"]).tolist()
        for mesh in self.submeshes:
            if mesh.mesh.tolist() == wanted:
                return mesh
        raise Skip(_UNSORTED)


def _arranged(mesh: Json) -> torch.Tensor:
    return torch.tensor(mesh["members"]).reshape(mesh["mesh"])


def _is_sorted(mesh: Json) -> bool:
    return bool(mesh["members"] == sorted(mesh["members"]))


class ProcessGroups:
    """Owns the process groups of this rank.

    The constructor and all methods are collective. Every rank must make the same calls in the same
    order, whether it is a member of the case or not.
    """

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
        self._rendezvous_count = 0
        self._case_groups: dict[object, CaseGroup] = {}
        self._connect()

    def recreate(self) -> None:
        """Replaces every group, which discards whatever a failed call has left in flight."""
        if self._case_groups:
            self._case_groups.clear()
            dist.destroy_process_group()
            self._connect()

    def join(self, request: Json) -> CaseGroup:
        """Returns the group for a case. Cases with equal requests share one until `recreate`."""
        if not _is_sorted(request):
            raise Skip(_UNSORTED)
        members, seconds = request["members"], request["timeout"]
        meshes = [
            _arranged(each) for each in (request, *request.get("submeshes", ())) if _is_sorted(each)
        ]
        # The timeout is part of the key, because in older releases of PyTorch a send or a receive
        # keeps the timeout that its group was made with.
        key = (str([each.tolist() for each in meshes]), seconds)
        if key not in self._case_groups:
            # The group's timeout, which may be short, also limits the time to connect. So no rank
            # starts to connect until all are ready.
            self._rendezvous()
            group = dist.new_group(members, timeout=timedelta(seconds=max(seconds, 1)))
            mesh, *submeshes = (DeviceMesh(self._device, each) for each in meshes)
            self._gpus.make_own_current()  # In older releases a mesh changes the current GPU.
            self._case_groups[key] = CaseGroup(members, group, mesh, self._gpus, submeshes)
        return self._case_groups[key]

    def _rendezvous(self) -> dist.Store:
        """Waits for all ranks, and returns a store whose keys no earlier group has used."""
        self._rendezvous_count += 1
        store = dist.PrefixStore(f"meeting-{self._rendezvous_count}", self._store)
        store.set(f"here-{self._rank}", "")
        store.wait([f"here-{rank}" for rank in range(self._ranks)])
        return store

    def _connect(self) -> None:
        # Given a device, NCCL connects at once. Otherwise it would connect during the first
        # collective, and use up that step's time.
        eager = {"device_id": self._gpus.use_device("cuda")} if self._backend == "nccl" else {}
        dist.init_process_group(
            _BACKENDS[self._backend],
            store=self._rendezvous(),
            rank=self._rank,
            world_size=self._ranks,
            timeout=_TIME_TO_CONNECT,
            **eager,
        )


def set_timeout(case_group: CaseGroup, seconds: float) -> None:
    """Sets the timeout of every process group that the subject may use in a call."""
    setter = getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout
    own = [m for m in (case_group.mesh, *case_group.submeshes) if m.get_coordinate() is not None]
    along_mesh = [mesh.get_group(dim) for mesh in own for dim in range(mesh.ndim)]
    for group in (dist.group.WORLD, case_group.process_group, *along_mesh):
        setter(timedelta(seconds=seconds), group)
