"""Makes a copy of the fork server into a rank that behaves like one started afresh.

The warden's first message says what it would otherwise have set up before starting the program.
harness/warden/rank_process.cpp writes that message.
"""

from __future__ import annotations

import array
import ctypes
import os
import signal
import socket
from typing import NoReturn

from .channel import Channel, Closed, Json
from .server import serve

_PR_SET_PDEATHSIG = 1
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_SET_MODE_FILTER = 1
_INSTRUCTION_BYTES = 8

_libc = ctypes.CDLL(None, use_errno=True)


class _BpfProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _prctl(option: int, value: int) -> None:
    _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _install_filter(description: Json, warden: socket.socket) -> None:
    """Installs the warden's seccomp filter, and sends it the listener or the error's number."""
    instructions = bytes.fromhex(description["program"])
    program = _BpfProgram(len(instructions) // _INSTRUCTION_BYTES, instructions)
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    for flags in description["flags"]:
        arguments = (description["system_call"], _SECCOMP_SET_MODE_FILTER, flags)
        listener = _libc.syscall(*map(ctypes.c_long, arguments), ctypes.byref(program))
        if listener >= 0:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [listener]))
            warden.sendmsg([array.array("i", [0])], [rights])
            os.close(listener)
            return
    warden.sendmsg([array.array("i", [ctypes.get_errno()])])


def _reseed_generators() -> None:
    """New processes get seeds of their own. Python does this for `random` after any fork."""
    import numpy.random
    import torch

    numpy.random.seed()
    torch.default_generator.seed()


def become_rank(warden: socket.socket, warden_pid: int) -> NoReturn:
    """Call this directly after the fork, in the child."""
    os.setsid()
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != warden_pid:
        os._exit(0)
    try:
        setup = Channel(warden).receive()
    except Closed:
        os._exit(0)
    os.environ.update(setup["environment"], SHARDPROOF_SOCKET=str(warden.fileno()))
    _reseed_generators()
    if "filter" in setup:
        _install_filter(setup["filter"], warden)
    serve(os.fsdecode(bytes.fromhex(setup["subject"])), warden)
