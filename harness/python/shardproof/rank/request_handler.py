"""Carries out the requests of the protocol (docs/protocol.md), with one method for each verb."""

from __future__ import annotations

import platform
import time

import torch

from .call_request import Call, parse_call
from .channel import Channel, Json
from .errors import HarnessError, Skip
from .exception_categories import describe_raised
from .generator_monitor import GeneratorMonitor
from .gpu_monitor import GpuMonitor
from .gpus import Gpus, nccl_version
from .job_operations import JOB_OPERATIONS
from .operations import Context, supported_functions
from .pending_collectives import PendingCollectives
from .process_groups import CaseGroup, ProcessGroups, set_timeout
from .raw_memory import release_free_memory
from .state_builder import build_state, overwrite_state
from .state_report import StateReport
from .state_store import StateStore
from .subject_loader import BUILT_IN, load_subject

PROTOCOL_VERSION = 1


class RequestHandler:
    """Owns all that a rank keeps between requests. A process has one, made at `hello`."""

    def __init__(self, subject: str, hello: Json, channel: Channel) -> None:
        """Connects to the other ranks, waiting for all of them, and then imports the subject."""
        self._channel = channel
        self._backend = hello["backend"]
        self._gpus = Gpus(hello, self._exchange)
        self._gpu_monitor = GpuMonitor(self._gpus)
        self._generator_monitor = GeneratorMonitor(self._gpus)
        self._process_groups = ProcessGroups(hello, self._gpus)
        self._pending_collectives = PendingCollectives()
        self._is_built_in = subject == BUILT_IN
        # New groups for each case let the ranks be reused after a failure. That is unsafe for a
        # user's module, which may keep groups and much else from one case to the next. It is also
        # unsafe under NCCL, whose groups cannot be destroyed while a failed call is in flight.
        self._recreates_groups = self._is_built_in and self._backend == "gloo"
        self._subject = load_subject(subject)
        self._case_group: CaseGroup | None = None
        self._store = StateStore()
        self._last_report = StateReport()
        # The warden recognises a fill in place by the tensor's address. A template's memory is
        # kept until the next report, so that a replacement cannot be allocated at that address.
        self._template_memory: list[torch.UntypedStorage] = []

    def handle(self, request: Json) -> tuple[Json, bytes]:
        """Returns the reply's header and payload, or raises one of the exceptions in `errors`."""
        try:
            return self._dispatch(request)
        except torch.cuda.OutOfMemoryError as error:
            raise Skip(f"the GPU has no room for the case's states: {error}") from None
        except Exception:
            # A fatal CUDA error of the subject's may first show in shardproof's own code.
            self._gpus.check_usable()
            raise

    def _dispatch(self, request: Json) -> tuple[Json, bytes]:
        verb = request["verb"]
        if verb == "fetch":
            return {}, self._last_report.block(request["blob"], request["block"])
        # Only `fetch` needs the last report, which keeps its tensors alive.
        self._last_report = StateReport(self._case_group.mesh if self._case_group else None)
        if verb == "report":
            return self._report(request)
        if verb == "hello":
            return self._hello(), b""
        if verb == "call":
            return self._call(parse_call(request)), b""
        with_empty_reply = {
            "group": self._group,
            "build": self._build,
            "job": self._job,
            "overwrite": self._overwrite,
            "unsettle": self._make_pending,
            "alias": self._alias,
            "drop": self._drop,
        }
        if verb not in with_empty_reply:
            raise HarnessError(f"unknown verb {verb}")
        with_empty_reply[verb](request)
        return {}, b""

    def _exchange(self, text: str) -> list[str]:
        """Gathers one text from every rank through the wardens, before any process group exists."""
        self._channel.send({"share": text})
        return list(self._channel.receive()["shared"])

    def _require_case_group(self) -> CaseGroup:
        if self._case_group is None:
            raise HarnessError("no group has been set up")
        return self._case_group

    def _hello(self) -> Json:
        gloo = f"gloo of torch {torch.__version__}"
        return {
            "protocol": PROTOCOL_VERSION,
            "versions": {
                "torch": str(torch.__version__),
                "python": platform.python_version(),
                "backend": nccl_version() if self._backend == "nccl" else gloo,
            },
            "functions": [
                *supported_functions(self._subject),
                *(each.name for each in JOB_OPERATIONS),
            ],
            "stacks": True,
            "fresh_groups": self._recreates_groups,
            **self._gpus.describe(),
        }

    def _group(self, request: Json) -> None:
        self._case_group = None
        self._store.jobs.clear()
        if self._recreates_groups:
            self._process_groups.recreate()
        self._case_group = self._process_groups.join(request)
        self._generator_monitor.reset()

    def _build(self, request: Json) -> None:
        stored = build_state(request, self._channel, self._require_case_group())
        self._store.put(request["state"], stored)

    def _job(self, request: Json) -> None:
        from .training.job import Job  # It is slow to import, and most runs do not need it.

        self._store.jobs[request["job"]] = Job(request, self._require_case_group())
        self._generator_monitor.reset()  # The network's layers have drawn their initial weights.

    def _overwrite(self, request: Json) -> None:
        stored = self._store[request["state"]]
        stored.state = overwrite_state(stored.state, request["tree"], self._channel)

    def _make_pending(self, request: Json) -> None:
        for paths in request["tensors"]:
            self._pending_collectives.make_pending(self._store[request["state"]], paths)

    def _alias(self, request: Json) -> None:
        self._store.alias(request["state"], request["of"])

    def _drop(self, request: Json) -> None:
        self._store.drop(request.get("state"))
        if "state" not in request:  # The case has ended.
            self._gpus.release_cached_memory()

    def _call(self, call: Call) -> Json:
        operation, case_group = call.operation, self._require_case_group()
        function = operation.bind(
            Context(self._subject, self._store, case_group.process_group, call.options)
        )
        set_timeout(case_group, call.timeout)
        self._prepare(call)
        start = time.perf_counter()
        try:
            result = function()
        except BaseException as error:
            raised = describe_raised(error, operation.name, self._is_built_in)
            self._gpus.check_usable()
            return {"raised": raised, **self._gpu_monitor.finish()}
        if call.gated:
            self._gpu_monitor.synchronize()
        seconds = time.perf_counter() - start
        reply = {"seconds": seconds, **self._gpu_monitor.finish()}
        if refusal := operation.refusal_in(result):
            return {"raised": refusal, **reply}
        operation.keep_result(result, self._store)
        if (changed := self._generator_monitor.changed()) and operation.reports_generators:
            reply["changed_generators"] = changed
        return reply

    def _prepare(self, call: Call) -> None:
        """Does what must precede the clock's start. A gated call waits here for the warden."""
        destination = call.operation.destination()
        if destination is not None and destination in self._store:
            tensors = self._store[destination].local_tensors()
            self._template_memory += [tensor.untyped_storage() for tensor in tensors]
        for device in call.operation.target_devices():
            self._gpus.use_device(device)
        if call.gated:
            self._gpus.release_cached_memory()
            release_free_memory()
        self._gpu_monitor.start(call)
        if call.gated:
            self._gpu_monitor.synchronize()
            self._channel.send({})
            self._channel.receive()

    def _report(self, request: Json) -> tuple[Json, bytes]:
        names = [name for name in request["states"] if name in self._store]
        result = request["result"]
        # The result is read while collectives are still pending, so that a missing wait shows.
        if result in names:
            self._last_report.add(result, self._store[result])
        self._pending_collectives.complete_all()
        for name in names:
            if name != result:
                self._last_report.add(name, self._store[name])
        self._template_memory.clear()
        return self._last_report.reply()
