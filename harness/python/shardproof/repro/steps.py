"""Writes the body of one stage's function: its set-up, its states and its steps."""

from __future__ import annotations

import re
from dataclasses import replace

from ..rank import trees
from . import faults
from .calls import call_lines, early_errors_of, may_be_refused_early
from .checks import Checks, returned_marker
from .plan import Json, calls_of, has_problem, stalls, tensors_of, tree_of
from .source import Expr, Line, assign, call, dict_of, flat, indented, list_of, literal
from .stage import Stage, in_folder
from .states import local_tensors
from .values import subscripts

REFUSED_MARKER = f"Path({in_folder('case.refused')})"

_WORD = re.compile(r"\w+")
_OPTIMIZERS = {"adamw": "torch.optim.AdamW", "adam": "torch.optim.Adam", "sgd": "torch.optim.SGD"}
_WRAPPERS = {
    "fsdp1": "FullyShardedDataParallel(net, device_mesh=mesh, device_id=net.center.device, "
    "use_orig_params=True)",
    "fsdp2": "fully_shard(net, mesh=mesh)",
}


def may_end_early(step: Json) -> bool:
    """Returns whether the step may be refused, which ends the case as a pass."""
    is_required = any("refusal" in each for each in calls_of(step))
    return bool(step.get("may_refuse") or step.get("may_find_nothing")) and not is_required


def _new_job(stage: Stage, job: Json) -> list[Line]:
    in_group = stage.group_option("process_group")
    replicate = call("DistributedDataParallel", "net", **in_group, find_unused_parameters="True")
    optimizer = _OPTIMIZERS[job["optimizer"]]
    if job["parallel"] == "zero":
        zero = call("ZeroRedundancyOptimizer", "groups", optimizer, **in_group)
        optimizer = f"lambda groups: {flat(zero)}"
    groups = trees.decode(job["groups"])
    own = ("params", "lr", "weight_decay")
    shared = [(k, literal(v)) for k, v in groups[0].items() if k not in (*own, "initial_lr")]
    variable = stage.variable(job["name"])
    new = call(
        "Job",
        seed=literal(job["seed"]),
        wrap=f"lambda net: {_WRAPPERS.get(job['parallel'], flat(replicate))}",
        optimizer=optimizer,
        groups=list_of(literal({key: group[key] for key in own}) for group in groups),
        options=dict_of(shared),
        frozen=literal(job["frozen"]),
        tied=literal(job["tied"]),
    )
    schedule = [Line(f"{variable}.attach_scheduler(gamma={job['gamma']})")] * job["scheduler"]
    return [assign(variable, new), *schedule]


class StageWriter:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._plan = stage.plan

    def body(self) -> list[Line]:
        stage = self._stage
        for step in stage.steps:
            self._write_step(step)
            self._write_recordings(step)
            self._note_held(step)
        last = stage.steps[-1]
        if last["saves_in_flight"] and faults.victim_of(stage) is None:
            stage.write_barrier()
            stage.write("os._exit(0)  # The job ends without waiting for its save.")
        while stage.lines and stage.lines[-1] == Line("barrier.wait()"):
            stage.lines.pop()  # `start_rank` ends with one.
        # Only now is it known which states, and how much of the set-up, the steps need.
        steps, stage.lines = stage.lines, []
        self._write_declarations()
        declarations, stage.lines = stage.lines, []
        self._write_set_up(
            {word for line in declarations + steps for word in _WORD.findall(flat(line.code))}
        )
        lines = stage.lines + declarations + steps
        return lines[1:] if lines[0] == Line("") else lines

    def _write_set_up(self, words: set[str]) -> None:
        """`words` are those of the statements that follow."""
        needs_mesh = "mesh" in words
        stage, device = self._stage, literal(self._plan["device"])
        start, is_subgroup = stage.start, len(stage.members) < stage.ranks
        if stage.has_group:
            stage.write(f"group = dist.new_group({stage.members}, timeout=TIMEOUT)")
        if needs_mesh and is_subgroup:
            ranks = f"torch.tensor({stage.members}).reshape({start['mesh']})"
            stage.write(f"mesh = DeviceMesh({device}, {ranks})")
        elif needs_mesh:
            stage.write(f"mesh = init_device_mesh({device}, {literal(tuple(start['mesh']))})")
        if needs_mesh and stalls(self._plan) and (is_subgroup or len(start["mesh"]) > 1):
            stage.write_on(stage.members, [Line("limit_waits_on(mesh)")])
        for submesh in start["submeshes"]:
            if (variable := stage.states.mesh_of({"submesh": submesh})) in words:
                ranks = f"torch.tensor({submesh['members']}).reshape({submesh['mesh']})"
                stage.write(f"{variable} = DeviceMesh({device}, {ranks})")
                if stalls(self._plan):
                    stage.write_on(submesh["members"], [Line(f"limit_waits_on({variable})")])
        if stage.is_async:
            stage.write("writing = pause_new_threads()")
        if stage.is_pytorch:
            return
        if start["hosts"]:
            stage.write(f"pretend_hosts({min(start['hosts'], stage.ranks)})")
        if has_problem(self._plan, "cross-device"):
            stage.write("pretend_own_file_system(folder)")
        variable = stage.names.of(("module", start["module"]), "SUBJECT_FILE")
        stage.write(f"subject = import_file({variable})")

    def _write_declarations(self) -> None:
        stage, start = self._stage, self._stage.start
        recorded = {name for step, name in stage.values.recorded if step == start["number"]}
        for name in dict.fromkeys(name for states in start["states"] for name in states):
            if name in stage.used:
                self._write_build(start, name)
        for name, job in stage.jobs.items():
            if name in stage.used | recorded:
                stage.write_on(stage.members, _new_job(stage, job))
        self._write_recordings(start)

    def _holders(self, step: Json, name: str) -> list[int]:
        return [rank for rank, states in enumerate(step["states"]) if name in states]

    def _write_build(self, step: Json, name: str) -> None:
        stage = self._stage
        variable = stage.names.of(("state", name), name)
        stage.write_each(
            lambda rank: stage.states.build(variable, step["states"][rank][name]),
            self._holders(step, name),
        )

    def _write_recordings(self, step: Json) -> None:
        stage, number = self._stage, step["number"]
        for name in sorted(name for at, name in stage.values.recorded if at == number):
            state, ranks = stage.state_of(name), self._holders(step, name)
            if step is stage.start:  # Taking a new optimizer's state would change it.
                state = f'{{"model": get_model_state_dict({stage.variable(name)}.model)}}'
                ranks = stage.members
            line = Line(call("record", state, stage.values.recording_file(number, name, "{rank}")))
            stage.write_on(ranks, [line])
            stage.write_barrier()

    def _note_held(self, step: Json) -> None:
        """The plan leaves out a state whose values are undefined, but the rank still holds it."""
        for held, states in zip(self._stage.held, step["states"]):
            held -= {step["state"]} if step["op"] == "drop" else set()
            held |= states.keys() - self._stage.jobs.keys()

    def _write_step(self, step: Json) -> None:
        stage, name = self._stage, step["state"]
        checks = Checks(stage, step) if stage.is_last(step) else None
        if checks is not None or calls_of(step):
            stage.write("")
        if checks is not None:
            stage.write("# The step that fails.")
        for source in {each["from"] for each in calls_of(step) if "from" in each}:
            self._write_pending(step, source)
        if checks is not None:
            stage.write_each(checks.before_call)
        faults.write_fault_at_start(stage, step)
        if calls_of(step):
            self._write_calls(step, checks)
        elif step["op"] == "blank":
            self._write_build(step, name)
        elif step["op"] == "mutate":
            stage.write_each(
                lambda rank: stage.states.overwrite(
                    stage.variable(name), step["states"][rank][name]
                ),
                self._holders(step, name),
            )
        elif step["op"] == "drop":
            stage.write_each(lambda rank: self._drop(step, rank))
        elif step["op"] in ("corrupt", "move"):
            stage.write_on(stage.members[:1], [Line(self._change_files(step))])
            stage.write_barrier()
        if checks is not None:
            for write in (checks.on_values, checks.on_memory):
                stage.write_each(write, self._survivors())

    def _survivors(self) -> list[int]:
        return [rank for rank in self._stage.members if rank != faults.victim_of(self._stage)]

    def _change_files(self, step: Json) -> Expr:
        if step["op"] == "corrupt":
            return faults.damage(self._stage, step)
        return call("move_checkpoint", in_folder(step["checkpoint"]), in_folder(step["into"]))

    def _write_pending(self, step: Json, name: str) -> None:
        stage, before = self._stage, self._stage.step_before(step)
        readers = [r for r in stage.members if any("from" in each for each in step["calls"][r])]
        stage.write_each(
            lambda rank: stage.states.make_pending(
                stage.variable(name), before["states"][rank][name]
            ),
            readers,
        )

    def _drop(self, step: Json, rank: int) -> list[Line]:
        stage, name = self._stage, step["state"]
        if name not in stage.held[rank]:
            return []
        variable, lines = stage.variable(name), []
        state = stage.step_before(step)["states"][rank].get(name)
        may_be_shared = any(each["op"] in ("gather", "local", "broadcast") for each in stage.steps)
        if state and step["saves_in_flight"] and not may_be_shared:
            for keys, tensor in tensors_of(tree_of(state)):
                for local in local_tensors(variable + subscripts(keys), tensor.json):
                    lines.append(Line(f"{local}.detach().zero_()  # Its memory is used again."))
        return [*lines, Line(f"del {variable}")]

    def _write_calls(self, step: Json, checks: Checks | None) -> None:
        stage = self._stage
        if step["op"] == "save" and step["saves_in_flight"] and not step["waits_at_once"]:
            stage.write("writing.clear()")
        stage.write_each(lambda rank: self._calls_of_rank(step, rank, checks))
        if checks is not None:
            stage.write_each(checks.on_cost, self._survivors())
        if may_end_early(step):
            self._write_early_end(step, checks)
        if step["op"] == "wait" and step["saves_in_flight"]:
            stage.write("writing.clear()")
        if checks is not None or (step is stage.steps[-1] and faults.victim_of(stage) is not None):
            return
        stage.write_barrier()
        is_spoilt = faults.is_disrupted(step) or any(e["reads_damage"] for e in calls_of(step))
        if is_spoilt and step["state"] and not may_end_early(step):
            self._write_build(step, step["state"])  # A call that failed may leave anything in it.

    def _write_early_end(self, step: Json, checks: Checks | None) -> None:
        stage = self._stage
        is_last_stage = stage.is_last(stage.steps[-1])
        is_subgroup = len(stage.members) < stage.ranks

        def lines_of(rank: int) -> list[Line]:
            lines = checks.if_refused(rank) if checks is not None else []
            if checks is None and (is_subgroup or not is_last_stage):
                lines.append(Line(f"{REFUSED_MARKER}.touch()"))
            if checks is not None or not is_subgroup:
                lines.append(Line("return  # Refusing is right too."))
            return indented("if errors:", lines) if step["calls"][rank] else []

        stage.write_each(lines_of)
        if checks is None and is_subgroup:
            stage.write_barrier()
            stage.lines += indented(f"if {REFUSED_MARKER}.exists():", [Line("return")])

    def _finishing_wait(self, step: Json, rank: int, request: Json) -> Json | None:
        for later in self._stage.steps:
            same = [c for c in later["calls"][rank] if c.get("checkpoint") == request["checkpoint"]]
            if later["number"] > step["number"] and later["op"] == "wait" and same:
                return later
        return None

    def _calls_of_rank(self, step: Json, rank: int, checks: Checks | None) -> list[Line]:
        stage, lines = self._stage, []
        is_marked = any(step["number"] in each["newer_saves"] for each in self._plan["outcomes"])
        for request in step["calls"][rank]:
            own = call_lines(stage, step, rank, request)
            if checks is not None:
                own = [replace(line, role="call") for line in own]
            own = faults.under_fault(stage, step, own)
            if is_marked:
                own.append(Line(f"{returned_marker(step['number'])}.touch()"))
            is_async = request["function"] == "save_async" and not step["waits_at_once"]
            wait = self._finishing_wait(step, rank, request) if is_async else None
            is_judged = checks is not None and ("refusal" in request or may_end_early(step))
            if is_judged or may_end_early(step):
                own = indented("with caught() as errors:", own)
            elif "refusal" in request or faults.is_disrupted(step):
                own = indented("with caught():", own)
            elif wait is not None and may_be_refused_early(stage, wait, rank):
                errors = early_errors_of(stage, request["checkpoint"])
                own = indented(f"with caught() as {errors}:", own)
            lines += own + (checks.on_errors(request) if checks and is_judged else [])
        return lines
