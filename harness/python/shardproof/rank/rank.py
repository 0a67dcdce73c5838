"""The protocol's verbs."""

from __future__ import annotations

import platform
import time

import torch

from .answers import Fault, Skip
from .blame import NO_CHECKPOINT, describe_raised
from .building import build_state, overwrite_state
from .calling import JOB_FUNCTIONS, bind, keep_result
from .channel import Channel, Json
from .generators import Generators
from .gpu_watch import GpuWatch
from .gpus import Gpus, nccl_version
from .groups import Groups, Team, set_timeout
from .holdings import Holdings
from .pending import Deliveries
from .raw_memory import release_free_memory
from .reporting import Report
from .subject import BUILT_IN, functions_of, load_subject

PROTOCOL_VERSION = 1


class Rank:
    def __init__(self, subject: str, hello: Json, channel: Channel) -> None:
        self._channel = channel
        self._backend = hello["backend"]
        self._gpus = Gpus(hello, self._share)
        self._gpu_watch = GpuWatch(self._gpus)
        self._generators = Generators(self._gpus)
        self._groups = Groups(hello, self._gpus)
        self._deliveries = Deliveries()
        self._is_built_in = subject == BUILT_IN
        # A user's module may keep groups, and much else, from one case to the next. NCCL's cannot
        # be destroyed while a failed call has left work in flight.
        self._renews_groups = self._is_built_in and self._backend == "gloo"
        self._subject = load_subject(subject)
        self._team: Team | None = None
        self._holdings = Holdings()
        self._report = Report()
        # Kept until the report, so that a tensor that replaces one cannot be given its address.
        self._template_memory: list[torch.UntypedStorage] = []

    def _share(self, line: str) -> list[str]:
        self._channel.send({"share": line})
        return list(self._channel.receive()["shared"])

    def answer(self, request: Json) -> tuple[Json, bytes]:
        try:
            return self._answer(request)
        except torch.cuda.OutOfMemoryError as error:
            raise Skip(f"the GPU has no room for the case's states: {error}") from None
        except Exception:
            self._gpus.check_usable()
            raise

    def _answer(self, request: Json) -> tuple[Json, bytes]:
        verb = request["verb"]
        if verb == "fetch":
            return {}, self._report.block(request["blob"], request["block"])
        self._report = Report(self._team.mesh if self._team else None)
        if verb == "report":
            return self._make_report(request)
        if verb == "hello":
            return self._hello(), b""
        if verb == "call":
            return self._call(request), b""
        self._edit(request)
        return {}, b""

    def _hello(self) -> Json:
        gloo = f"gloo of torch {torch.__version__}"
        return {
            "protocol": PROTOCOL_VERSION,
            "versions": {
                "torch": str(torch.__version__),
                "python": platform.python_version(),
                "backend": nccl_version() if self._backend == "nccl" else gloo,
            },
            "functions": [*functions_of(self._subject), *JOB_FUNCTIONS],
            "stacks": True,
            "fresh_groups": self._renews_groups,
            **self._gpus.describe(),
        }

    def _joined(self) -> Team:
        if self._team is None:
            raise Fault("no group has been set up")
        return self._team

    def _edit(self, request: Json) -> None:
        verb, name = request["verb"], request.get("state", "")
        if verb == "group":
            self._team = None
            self._holdings.jobs.clear()
            if self._renews_groups:
                self._groups.renew()
            self._team = self._groups.join(request["members"], request["mesh"], request["timeout"])
            self._generators.reset()
        elif verb == "build":
            self._holdings.put(name, build_state(request, self._channel, self._joined()))
        elif verb == "job":
            from .training.job import Job  # Slow to import, and seldom needed.

            self._holdings.jobs[request["job"]] = Job(request, self._joined())
            self._generators.reset()  # Its layers have drawn initial weights.
        elif verb == "overwrite":
            held = self._holdings[name]
            held.state = overwrite_state(held.state, request["tree"], self._channel)
        elif verb == "unsettle":
            for paths in request["tensors"]:
                self._deliveries.unsettle(self._holdings[name], paths)
        elif verb == "alias":
            self._holdings.alias(name, request["of"])
        elif verb == "drop":
            self._holdings.drop(request.get("state"))
            if "state" not in request:
                self._gpus.release_cached_memory()
        else:
            raise Fault(f"unknown verb {verb}")

    def _call(self, call: Json) -> Json:
        name, team = call["function"], self._joined()
        function = bind(call, self._subject, self._holdings, team.group)
        set_timeout(team, call["timeout"])
        if call.get("into") in self._holdings:
            locals_ = self._holdings[call["into"]].local_tensors()
            self._template_memory += [local.untyped_storage() for local in locals_]
        for device in call.get("map_location", {}).values():
            self._gpus.device(device)
        if call.get("gated"):
            self._gpus.release_cached_memory()
            release_free_memory()
        self._gpu_watch.start(call)
        if call.get("gated"):
            self._gpu_watch.drain()
            self._channel.send({})
            self._channel.receive()
        start = time.perf_counter()
        try:
            result = function()
        except BaseException as error:
            raised = describe_raised(error, name, self._is_built_in)
            self._gpus.check_usable()
            return {"raised": raised, **self._gpu_watch.finish()}
        if call.get("gated"):
            self._gpu_watch.drain()
        seconds = time.perf_counter() - start
        answer = {"seconds": seconds, **self._gpu_watch.finish()}
        if name == "load" and result is False:
            return {"raised": NO_CHECKPOINT, **answer}
        keep_result(call, result, self._holdings)
        if (changed := self._generators.changed()) and name not in JOB_FUNCTIONS:
            answer["changed_generators"] = changed
        return answer

    def _make_report(self, request: Json) -> tuple[Json, bytes]:
        names = [name for name in request["states"] if name in self._holdings]
        result = request["result"]
        if result in names:
            self._report.add(result, self._holdings[result])
        self._deliveries.settle()
        for name in names:
            if name != result:
                self._report.add(name, self._holdings[name])
        self._template_memory.clear()
        return self._report.answer()
