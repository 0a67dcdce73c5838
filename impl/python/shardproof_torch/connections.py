"""Connects the library's own process groups, so that it never sends on the caller's.

They are made on first use, among the ranks of the caller's group, through that group's store. They
last as long as that group, and follow its timeout.
"""

from __future__ import annotations

import logging
import os
import threading
import weakref
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from . import _native
from .errors import Error, Timeout


class Connections:
    """All that one rank keeps for one of the caller's groups, or for a process on its own."""

    def __init__(self, group: Any) -> None:
        # The library's groups run one operation at a time.
        self.lock = threading.RLock()
        self.rank = dist.get_rank() if dist.is_available() and dist.is_initialized() else 0
        self.ranks = [self.rank] if group is None else dist.get_process_group_ranks(group)
        self._store = dist.HashStore() if group is None else group.get_group_store()
        self._group = None if group is None else weakref.ref(group)
        self._has_nccl = group is not None and "nccl" in dist.get_backend(group)
        self._own: dict[str, _native.Group] = {}
        self._committer = ThreadPoolExecutor(1, "shardproof-commit")
        self._commits: dict[bytes, Future[None]] = {}  # The latest, by folder.

    @property
    def group(self) -> Any:
        return self._group and self._group()

    def for_checkpoints(self) -> _native.Group:
        return self._connected("gloo", self.ranks)

    def for_transfers(self) -> _native.Group:
        return self._connected(self._transfer_backend(), self.ranks)

    def to_peer(self, call: str, peer: int) -> _native.Group:
        """Only the two ranks of a send take part in it, so they have a group to themselves."""
        if peer == self.rank or peer not in self.ranks:
            raise Error(f"{call}: rank {peer} is not another rank of the group")
        pair = sorted((self.rank, peer))
        return self._connected(self._transfer_backend(), pair, f"{pair[0]}-{pair[1]}")

    def for_commits(self) -> _native.Group:
        return self._connected("gloo", self.ranks, "commits")

    def commit_later(
        self, save: _native.AsyncSave, group: _native.Group, folder: bytes
    ) -> Future[None]:
        """Finishes saves on one thread, in the order in which all ranks have started them."""
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()  # A rank that cancelled would leave the others.

        def commit() -> None:
            try:
                save.wait_on(group)
            except Exception as error:
                # The program may never ask the future.
                logging.getLogger(__package__).error(
                    "%s was not saved: %s", os.fsdecode(folder), error
                )
                future.set_exception(error)
            else:
                future.set_result(None)

        self._committer.submit(commit)
        self._commits = {path: each for path, each in self._commits.items() if not each.done()}
        self._commits[os.path.realpath(folder)] = future
        return future

    def await_commits(self, folder: bytes) -> None:
        """Makes a save or a load come after the async saves to its folder."""
        if earlier := self._commits.get(os.path.realpath(folder)):
            wait([earlier])

    def _transfer_backend(self) -> str:
        return "nccl" if self._has_nccl and _native.has_gpus() else "gloo"

    def _timeout(self) -> timedelta:
        for device in self.group._device_types if self.group else ():
            options = getattr(self.group._get_backend(device), "options", None)
            if options is not None:
                return options._timeout  # type: ignore[no-any-return]
        return dist.constants.default_pg_timeout  # type: ignore[no-any-return]

    def _connected(self, backend: str, ranks: list[int], purpose: str = "all") -> _native.Group:
        name = f"shardproof/{backend}/{purpose}"
        if name not in self._own:
            interface = os.environ.get("GLOO_SOCKET_IFNAME", "").split(",")[0]
            store = dist.PrefixStore(name, self._store)
            interface = interface if len(ranks) > 1 else "lo"
            try:
                self._own[name] = _native.connect(
                    backend == "nccl", store, self.rank, ranks, self._timeout(), interface
                )
            except Timeout as error:
                advice = "every rank must make the call; a save or a load on one needs no_dist=True"
                raise Timeout(f"{error}; {advice}", error.kind) from None
        self._own[name].set_timeout(self._timeout())
        return self._own[name]


_by_group: weakref.WeakKeyDictionary[Any, Connections] = weakref.WeakKeyDictionary()
_by_process: dict[tuple[int, bool], Connections] = {}  # A forked child needs threads of its own.
_lock = threading.Lock()


def connections_of(call: str, group: Any, no_dist: bool = False) -> Connections:
    """`group` is None for the default one. Without that, the process is on its own."""
    is_distributed = dist.is_available() and dist.is_initialized()
    with _lock:
        if no_dist or not is_distributed:
            key = os.getpid(), is_distributed
            if key not in _by_process:
                _by_process[key] = Connections(None)
            return _by_process[key]
        group = dist.group.WORLD if group is None else group
        if dist.get_rank(group) < 0:
            raise Error(f"{call}: rank {dist.get_rank()} is not in the process group")
        if group not in _by_group:
            _by_group[group] = Connections(group)
        return _by_group[group]
