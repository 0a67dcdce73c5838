"""Writes the statements of one call on one rank.

For the subject `pytorch` they are the very calls that `shardproof.pytorch` makes, without the
adapter. For a user's subject they call its function with the options of docs/python-subjects.md.
"""

from __future__ import annotations

from .plan import Json, is_container, tree_of
from .source import Expr, Line, assign, call, indented, list_of, literal
from .stage import Stage, in_folder


def future_of(stage: Stage, checkpoint: str) -> str:
    return stage.names.of(("future", checkpoint), "saving")


class _Calls:
    """A method for each function of docs/protocol.md. The job's are the same for every subject."""

    def __init__(self, stage: Stage, step: Json, rank: int, request: Json) -> None:
        self.stage, self.step, self.rank, self.request = stage, step, rank, request
        self.options: dict[str, Expr] = {
            key: literal(value) for key, value in stage.options_of(step).items()
        }

    def name(self, key: str) -> str:
        return self.stage.variable(self.request[key])

    def live(self, state: str, job: str) -> str | None:
        """Returns the job's Stateful objects, or else the state if the rank holds it."""
        if job in self.request:
            return f"{self.name(job)}.parts()"
        return self.name(state) if self.request.get(state) in self.stage.held[self.rank] else None

    def path(self) -> str:
        return in_folder(self.request["checkpoint"])

    def map_location(self) -> Expr:
        devices = self.request["map_location"]
        return literal(devices["*"] if list(devices) == ["*"] else devices)

    def wait(self) -> list[Line]:
        return [Line(f"{future_of(self.stage, self.request['checkpoint'])}.result()")]

    def train(self) -> list[Line]:
        return [Line(f"{self.name('job')}.train(steps={self.request['steps']})")]

    def backward(self) -> list[Line]:
        return [Line(f"{self.name('job')}.backward()")]

    def freeze(self) -> list[Line]:
        parameter = f"{self.name('job')}.parameters[{literal(self.request['parameter'])}]"
        return [Line(f"{parameter}.requires_grad_(False)")]

    def attach_scheduler(self) -> list[Line]:
        gamma = self.stage.jobs[self.request["job"]]["gamma"]
        return [Line(f"{self.name('job')}.attach_scheduler(gamma={gamma})")]

    def get_state(self) -> list[Line]:
        return [assign(self.name("into"), f"copy_of({self.name('job')}.state_dict())")]

    def set_state(self) -> list[Line]:
        return [Line(f"{self.name('job')}.load_state_dict({self.name('from')})")]


class _SubjectCalls(_Calls):
    def _call(self, *arguments: Expr, **keywords: Expr) -> Expr:
        keywords = {"group": "group", **keywords, **self.options}
        return call(f"subject.{self.request['function']}", *arguments, **keywords)

    def _keep(self, result: Expr) -> list[Line]:
        template = self.live("into", "job")
        if template is not None or self.request["function"] == "load":
            result = call("filled", "None" if "job" in self.request else str(template), result)
        return [assign(self.name("into"), result) if "into" in self.request else Line(result)]

    def _receiving(self) -> dict[str, Expr]:
        template = self.live("into", "job")
        return {
            **({"into": template} if template else {}),
            **({"map_location": self.map_location()} if self.request["map_location"] else {}),
            **({"like": self.name("like")} if "like" in self.request else {}),
        }

    def gather(self) -> list[Line]:
        keywords = {key: literal(self.request.get(key)) for key in ("to", "cpu_offload")}
        return self._keep(self._call(self.name("from"), **keywords))

    def local(self) -> list[Line]:
        return self._keep(self._call(self.name("from")))

    def consolidate(self) -> list[Line]:
        return self._keep(self._call(self.name("from"), literal(self.request["peer"])))

    def reshard(self) -> list[Line]:
        states = (self.name(key) if key in self.request else "None" for key in ("from", "into"))
        keys = ("src", "dst", "strict", "cast", "replicas_from")
        keywords = {key: literal(self.request[key]) for key in keys if key in self.request}
        return self._keep(self._call(*states, **keywords))

    def send(self) -> list[Line]:
        return [Line(self._call(str(self.live("from", "job")), literal(self.request["peer"])))]

    def recv(self) -> list[Line]:
        return self._keep(self._call(literal(self.request["peer"]), **self._receiving()))

    def broadcast(self) -> list[Line]:
        state = str(self.live("from", "from_job"))
        return self._keep(self._call(state, literal(self.request["peer"]), **self._receiving()))

    def _save(self) -> Expr:
        arguments: list[Expr] = [str(self.live("from", "job")), self.path()]
        if "keep_per_rank" in self.request:
            function, patterns = self.request["function"], literal(self.request["keep_per_rank"])
            arguments.append(f"**if_taken(subject.{function}, keep_per_rank={patterns})")
        keywords = {
            key: literal(self.request[key]) for key in {"replicas_from"} & set(self.request)
        }
        return self._call(*arguments, **keywords)

    def save(self) -> list[Line]:
        return [Line(self._save())]

    def save_async(self) -> list[Line]:
        return [assign(future_of(self.stage, self.request["checkpoint"]), self._save())]

    def load(self) -> list[Line]:
        keywords = {key: literal(self.request[key]) for key in ("strict", "cast")}
        return self._keep(self._call(str(self.live("into", "job")), self.path(), **keywords))


class _PyTorchCalls(_Calls):
    def _in_group(self, rank: int) -> int:
        return self.stage.members.index(rank)

    def _plain(self, state: str, job: str) -> str | None:
        """Like `live`, but takes a job's state."""
        return f"{self.name(job)}.state_dict()" if job in self.request else self.live(state, job)

    def _keep(self, result: Expr) -> list[Line]:
        if "job" in self.request:
            return [Line(call(f"{self.name('job')}.load_state_dict", result))]
        return [assign(self.name("into"), result) if "into" in self.request else Line(result)]

    def gather(self) -> list[Line]:
        keywords = self.stage.group_option("pg")
        if self.request["cpu_offload"]:
            keywords["cpu_offload"] = "True"
        if self.request.get("to"):
            keywords["ranks_only"] = literal(tuple(map(self._in_group, self.request["to"])))
        return self._keep(call("_gather_state_dict", self.name("from"), **keywords))

    def local(self) -> list[Line]:
        return self._keep(call("tree_map", "local_part", self.name("from")))

    def consolidate(self) -> list[Line]:
        to, group = literal(self.request["peer"]), self.stage.group_option("group")
        return self._keep(call("consolidate", self.name("from"), to=to, **group))

    def _transport(self, template: str | None) -> Line:
        group = "group" if self.stage.has_group else "dist.group.WORLD"
        device = "cuda" if self.stage.plan["backend"] == "nccl" else "cpu"
        arguments = [group, "timedelta(days=1)", f'torch.device("{device}")']
        if template is not None:
            arguments.append(f"lambda: {template}")
        return assign("transport", call("PGTransport", *arguments))

    def send(self) -> list[Line]:
        peers = literal([self._in_group(self.request["peer"])])
        state = str(self._plain("from", "job"))
        return [self._transport(None), Line(call("transport.send_checkpoint", peers, state))]

    def recv(self) -> list[Line]:
        received = call("transport.recv_checkpoint", literal(self._in_group(self.request["peer"])))
        return [self._transport(self._plain("into", "job")), *self._keep(received)]

    def _is_flat(self, key: str) -> bool:
        """Returns whether the step's state under that key is a dict of leaves on every rank."""
        names = {each.get(key) for calls in self.step["calls"] for each in calls} - {None}
        held = self.stage.step_before(self.step)["states"]
        found = [tree_of(states[name]) for states in held for name in names if name in states]
        return bool(found) and not any(is_container(x) for tree in found for x in tree.values())

    def _broadcast_into(self, state: str | None, template: str) -> list[Line]:
        source = f"dict({state})" if state else "{}"
        if self.stage.options_of(self.step).get("as_model"):
            return self._keep(call("broadcast_into_model", source, template))
        device = f'torch.device("{self.stage.plan["device"]}")'
        group = self.stage.group_option("pg")
        if self._is_flat("from") and self._is_flat("into"):
            return [Line(call("_broadcast_state_dict", source, template, device, **group))]
        return self._keep(call("broadcast_into", state or "{}", template, device, **group))

    def broadcast(self) -> list[Line]:
        state, source = self._plain("from", "from_job"), literal(self.request["peer"])
        if template := self._plain("into", "job"):
            return self._broadcast_into(state, template)
        if self.request["map_location"]:
            group = "group" if self.stage.has_group else "dist.group.WORLD"
            device = call("torch.device", self.map_location())
            return self._keep(call("_broadcast_object", str(state), source, group, device))
        in_group = self.stage.group_option("group")
        return [
            assign("objects", list_of([str(state)])),
            Line(call("dist.broadcast_object_list", "objects", src=source, **in_group)),
            *(self._keep("objects[0]") if "into" in self.request else []),
        ]

    def _save(self, function: str) -> Expr:
        keywords: dict[str, Expr] = {"storage_writer": f"dcp.FileSystemWriter({self.path()})"}
        if "replicas_from" in self.request:
            keywords["planner"] = "dcp.DefaultSavePlanner(dedup_save_to_lowest_rank=True)"
        keywords.update(self.stage.group_option("process_group"), **self.options)
        return call(function, str(self.live("from", "job")), **keywords)

    def save(self) -> list[Line]:
        return [Line(self._save("dcp.save"))]

    def save_async(self) -> list[Line]:
        lines = [
            assign(future_of(self.stage, self.request["checkpoint"]), self._save("async_save"))
        ]
        if not self.stage.step_before(self.step).get("saves_in_flight"):
            return lines
        # As PyTorch's manual asks, one save is finished before the next one starts.
        previous = [
            each["checkpoint"]
            for step in self.stage.steps
            for each in step["calls"][self.rank]
            if each["function"] == "save_async" and step["number"] < self.step["number"]
        ][-1]
        waiting = Line(f"futures.wait([{future_of(self.stage, previous)}])")
        return [Line("writing.set()"), waiting, Line("writing.clear()"), *lines]

    def load(self) -> list[Line]:
        keywords: dict[str, Expr] = {"storage_reader": f"dcp.FileSystemReader({self.path()})"}
        template = self.live("into", "job")
        if template is not None and not self.request["strict"]:
            keywords["planner"] = "dcp.DefaultLoadPlanner(allow_partial_load=True)"
        keywords.update(self.stage.group_option("process_group"), **self.options)
        if template is None:
            return self._keep(call("_load_state_dict_from_keys", **keywords))
        return [Line(call("dcp.load", template, **keywords))]


def early_errors_of(stage: Stage, checkpoint: str) -> str:
    return stage.names.of(("errors", checkpoint), "early_errors")


def may_be_refused_early(stage: Stage, wait: Json, rank: int) -> bool:
    """An async save that must be refused may raise either at its start or at its wait."""
    calls = wait["calls"][rank]
    return wait["op"] == "wait" and "fault" not in wait and any("refusal" in each for each in calls)


def call_lines(stage: Stage, step: Json, rank: int, request: Json) -> list[Line]:
    calls = (_PyTorchCalls if stage.is_pytorch else _SubjectCalls)(stage, step, rank, request)
    lines: list[Line] = getattr(calls, request["function"])()
    if step.get("waits_at_once"):
        lines += [Line("writing.set()")] * stage.is_async + calls.wait()
    elif step["op"] == "wait":
        lines.insert(0, Line("writing.set()"))
    if may_be_refused_early(stage, step, rank):
        errors = early_errors_of(stage, request["checkpoint"])
        lines[:0] = indented(f"if {errors}:", [Line(f"raise {errors}[0]")])
    return lines
