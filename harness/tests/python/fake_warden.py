"""Plays the warden to one rank program, straight from docs/protocol.md."""

import json
import math
import os
import socket
import struct
import subprocess
import tempfile


def dict_node(**items):
    return {"dict": [[key, value] for key, value in items.items()]}


def tensor(shape, dtype="uint8", kind="plain", device="cpu", more=None, **local):
    """A tensor with one local, which by default fills buffer 0."""
    strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    whole = {"buffer": 0, "start": 0, "shape": shape, "strides": strides}
    locals_ = [{**whole, "offset": [0] * len(shape), **local}]
    fields = {"kind": kind, "shape": shape, "dtype": dtype, "device": device, "locals": locals_}
    return {**fields, **(more or {})}


class FakeWarden:
    def __init__(self, command):
        self._temporary = tempfile.TemporaryDirectory()
        self.folder = self._temporary.name
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(120)
        self._replies = self._socket.makefile("rb")
        with theirs:
            environment = {**os.environ, "SHARDPROOF_SOCKET": str(theirs.fileno())}
            self._rank = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()])

    def close(self):
        """Hangs up, and returns the rank's exit status."""
        self._replies.close()
        self._socket.close()
        try:
            return self._rank.wait(30)
        finally:
            self._rank.kill()
            self._temporary.cleanup()

    def send(self, verb, payload=b"", **fields):
        header = json.dumps({"verb": verb, **fields}).encode()
        self._socket.sendall(struct.pack("<QQ", len(header), len(payload)) + header + payload)

    def receive(self):
        header_length, payload_length = struct.unpack("<QQ", self._replies.read(16))
        return json.loads(self._replies.read(header_length)), self._replies.read(payload_length)

    def ask(self, verb, payload=b"", **fields):
        self.send(verb, payload, **fields)
        return self.receive()[0]

    def hello(self, device="cpu"):
        place = {"rank": 0, "ranks": 1, "meeting_folder": self.folder}
        place |= {"local_rank": 0, "local_ranks": 1, "interface": "lo"}
        place |= {"stack_signal": 41, "stack_file": f"{self.folder}/stacks"}
        self.hello_reply = self.ask("hello", protocol=1, backend="gloo", device=device, **place)
        return self.hello_reply

    def build(self, name, tree, tensors=(), contents=(), watched=False):
        buffers = [{"bytes": len(each), "device": "cpu", "watched": watched} for each in contents]
        fields = {"state": name, "tree": tree, "tensors": tensors, "buffers": buffers}
        return self.ask("build", b"".join(contents), **fields)

    def call(self, function, source=None, options=None, **fields):
        defaults = {"cpu_offload": False, "strict": True, "cast": False, "map_location": {}}
        fields = {**defaults, **fields, **({"from": source} if source else {})}
        options = dict_node(**(options or {}))
        reply = self.ask("call", function=function, options=options, timeout=20, **fields)
        self.seconds = reply.pop("seconds", None)
        return reply

    def report(self, *names):
        """The states, and what the payload holds for each blob. The first name is the result."""
        self.send("report", states=names, result=names[0])
        reply, payload = self.receive()
        blobs = []
        for size in reply["blobs"]:
            length = size if size <= 65536 else 4 * math.ceil(size / 65536)
            blobs.append(payload[:length])
            payload = payload[length:]
        assert not payload
        return reply["states"], blobs
