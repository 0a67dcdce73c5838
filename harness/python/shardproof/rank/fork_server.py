"""Imports PyTorch once, and then forks a rank and its warden for each request of the supervisor.

A request is two descriptors: the new warden's socket and the rank's log. The server sends no reply.
If it cannot fork safely it exits, and the supervisor starts ranks afresh.
harness/supervisor/fork_server.h is the other side.
"""

from __future__ import annotations

import array
import contextlib
import gc
import importlib
import os
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from . import environment
from .forked_rank import become_rank

# PyTorch imports torch._dynamo, which is slow, at the first use of a DTensor or an optimizer.
_PRELOADED = (
    "shardproof.rank.request_handler",
    "shardproof.rank.training.job",
    "torch._dynamo",
    "torch.distributed.checkpoint",
)

_HARMLESS_DEVICES = ("/dev/null", "/dev/random", "/dev/urandom", "/dev/pts/", "/dev/tty")


def _obstacle_to_forking() -> str | None:
    """A fork copies only one thread, and a GPU's driver cannot be used in a copy of its process."""
    if len(os.listdir("/proc/self/task")) > 1:
        return "an import has started a thread"
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):  # The listing's own descriptor is gone.
            file = os.readlink(f"/proc/self/fd/{descriptor}")
            if Path(file).is_char_device() and not file.startswith(_HARMLESS_DEVICES):
                return f"an import has opened {file}"
    return None


def _receive_descriptor(supervisor: socket.socket) -> int:
    """Exits if the supervisor is gone."""
    size = array.array("i").itemsize
    _, rights, _, _ = supervisor.recvmsg(size, socket.CMSG_SPACE(size))
    if not rights:
        sys.exit()
    return array.array("i", rights[0][2])[0]


def _become_warden(binary: str, to_supervisor: int, log: int) -> NoReturn:
    """Forks the rank, and replaces this process with that rank's warden."""
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    os.close(log)
    wardens_end, ranks_end = socket.socketpair()
    warden = os.getpid()
    rank = os.fork()
    if rank == 0:
        os.close(to_supervisor)
        wardens_end.close()
        become_rank(ranks_end, warden)
    wardens_end.set_inheritable(True)
    os.set_inheritable(to_supervisor, True)
    # The allocator's settings are meant for the rank, and would only slow the warden.
    variables = {name: value for name, value in os.environ.items() if name[:7] != "MALLOC_"}
    variables["SHARDPROOF_SOCKET"] = str(to_supervisor)
    os.execve(binary, [binary, "forked-warden", str(rank), str(wardens_end.fileno())], variables)


def serve_forks(supervisor: socket.socket, binary: str) -> NoReturn:
    """Serves requests until the supervisor is gone. `binary` is the path of shardproof."""
    gc.disable()  # Importing makes many objects and no garbage. Each rank turns it on again.
    environment.check_packages()
    for name in _PRELOADED:
        importlib.import_module(name)
    gc.freeze()  # A collection in a rank would write to every object, and so copy all the pages.
    if obstacle := _obstacle_to_forking():
        sys.exit(f"ranks are started afresh, since {obstacle}")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the wardens.
    while True:
        to_supervisor = _receive_descriptor(supervisor)
        log = _receive_descriptor(supervisor)
        if os.fork() == 0:
            try:
                supervisor.close()
                _become_warden(binary, to_supervisor, log)
            except BaseException:
                traceback.print_exc()
                os._exit(1)  # A child must never return to this loop.
        os.close(to_supervisor)
        os.close(log)
