"""The rank's main loop, which receives the warden's requests and sends the replies.

This module imports PyTorch only when `hello` arrives, so that a missing or broken PyTorch can be
reported in a reply.
"""

from __future__ import annotations

import faulthandler
import gc
import os
import socket
import sys
import traceback
from typing import TYPE_CHECKING, NoReturn

from . import environment
from .channel import Channel, Closed, Json
from .errors import Crash, HarnessError, Skip

if TYPE_CHECKING:
    from .request_handler import RequestHandler


def _start(subject: str, hello: Json, channel: Channel) -> RequestHandler:
    """Checks the interpreter, imports PyTorch and the subject, and connects to the other ranks."""
    stacks = os.open(hello["stack_file"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    faulthandler.register(hello["stack_signal"], stacks, all_threads=True)
    environment.check_platform(hello["backend"], hello["device"])
    # Importing PyTorch makes many objects and no garbage, so collecting would only cost time.
    gc.disable()
    environment.check_packages()
    from .request_handler import RequestHandler

    handler = RequestHandler(subject, hello, channel)
    gc.freeze()
    gc.enable()
    return handler


def _handle_requests(subject: str, channel: Channel) -> NoReturn:
    handler = None
    while True:
        request = channel.receive()
        try:
            if request["verb"] == "hello":
                handler = _start(subject, request, channel)
            if handler is None:
                raise HarnessError(f"{request['verb']} came before hello")
            channel.send(*handler.handle(request))
        except Skip as reason:
            channel.send({"skip": str(reason)})
        except Crash as cause:
            channel.send({"crash": str(cause)})
        except HarnessError as problem:
            channel.send({"fault": str(problem)})
        except Exception as error:
            traceback.print_exc()
            problem_text = f"{type(error).__name__}: {error}"
            channel.send({"fault": f"the Python rank failed in {request['verb']}: {problem_text}"})


def inherited_connection() -> socket.socket:
    """Returns the socket whose descriptor this process's parent has put in SHARDPROOF_SOCKET."""
    if "SHARDPROOF_SOCKET" not in os.environ:
        sys.exit("this program is one rank of a test; start it with: shardproof run --subject ...")
    connection = socket.socket(fileno=int(os.environ["SHARDPROOF_SOCKET"]))
    connection.set_inheritable(False)
    connection.setblocking(True)
    return connection


def serve(subject: str, connection: socket.socket) -> NoReturn:
    """Runs this process as one rank, and exits when the warden closes the connection.

    `subject` is "pytorch" or the path of a Python file.
    """
    faulthandler.enable()
    try:
        _handle_requests(subject, Channel(connection))
    except Closed:
        # An orderly exit would wait for peers and for the subject's threads.
        os._exit(0)
