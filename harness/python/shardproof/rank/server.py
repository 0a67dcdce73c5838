"""The request loop. It needs no PyTorch, so that it can say when there is none."""

from __future__ import annotations

import faulthandler
import gc
import os
import socket
import sys
import traceback
from typing import TYPE_CHECKING, NoReturn

from . import environment
from .answers import Crash, Fault, Skip
from .channel import Channel, Closed, Json

if TYPE_CHECKING:
    from .rank import Rank


def _start(subject: str, hello: Json, channel: Channel) -> Rank:
    stacks = os.open(hello["stack_file"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    faulthandler.register(hello["stack_signal"], stacks, all_threads=True)
    environment.check_platform(hello["backend"], hello["device"])
    # Importing PyTorch makes many objects and no garbage.
    gc.disable()
    environment.check_packages()
    from .rank import Rank

    rank = Rank(subject, hello, channel)
    gc.freeze()
    gc.enable()
    return rank


def _answer_requests(subject: str, channel: Channel) -> NoReturn:
    rank = None
    while True:
        request = channel.receive()
        try:
            if request["verb"] == "hello":
                rank = _start(subject, request, channel)
            if rank is None:
                raise Fault(f"{request['verb']} came before hello")
            channel.send(*rank.answer(request))
        except Skip as reason:
            channel.send({"skip": str(reason)})
        except Crash as cause:
            channel.send({"crash": str(cause)})
        except Fault as problem:
            channel.send({"fault": str(problem)})
        except Exception as error:
            traceback.print_exc()
            problem_text = f"{type(error).__name__}: {error}"
            channel.send({"fault": f"the Python rank failed in {request['verb']}: {problem_text}"})


def serve(subject: str) -> NoReturn:
    """Answers the warden for `subject`, which is "pytorch" or a file, until the warden goes."""
    if "SHARDPROOF_SOCKET" not in os.environ:
        sys.exit("this program is one rank of a test; start it with: shardproof run --subject ...")
    connection = socket.socket(fileno=int(os.environ["SHARDPROOF_SOCKET"]))
    connection.set_inheritable(False)
    connection.setblocking(True)
    faulthandler.enable()
    try:
        _answer_requests(subject, Channel(connection))
    except Closed:
        os._exit(0)  # An orderly exit would wait for peers and for the subject's threads.
