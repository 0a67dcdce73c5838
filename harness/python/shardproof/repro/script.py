"""Puts a whole script together: its imports, constants, stages, helpers and start."""

from __future__ import annotations

import math
import os
import textwrap
from dataclasses import dataclass
from pathlib import Path

from . import faults, library
from .checks import role_of
from .names import Names
from .plan import Json, Style, Unscriptable, calls_of
from .source import Line, call, indented, literal, render
from .stage import Stage
from .steps import REFUSED_MARKER, StageWriter, may_end_early
from .values import Values

# The part of a step's timeout after which a run's process groups give up on a peer.
_GROUP_TIMEOUT_FRACTION = 0.75
# PyTorch computes larger constants on several threads, after which forking is unsafe.
_MOST_ELEMENTS_BEFORE_FORK = 2**15
# If a tensor is longer, a failed assertion shows only a few elements from the first wrong one on.
_MOST_ELEMENTS_SHOWN = 24

_OBSTACLES = {
    "of extra device memory": "a script does not measure a GPU's memory",
    "a stream that was busy": "a script does not keep a CUDA stream busy",
    "expected training to change it": "a script does not check that training changes a weight",
}


@dataclass(frozen=True)
class Script:
    text: str
    roles: dict[int, str]  # By line number, for the lines at which it is meant to fail.


def _check_scriptable(plan: Json) -> None:
    if len(plan["steps"]) == 1 or plan["steps"][-1]["op"] == "restart":
        raise Unscriptable("the ranks failed between the steps, in none of the subject's calls")
    for words, obstacle in _OBSTACLES.items():
        if all(words in problem["text"] for problem in plan["problems"]):
            raise Unscriptable(obstacle)


def _split_at_restarts(plan: Json) -> list[list[Json]]:
    parts: list[list[Json]] = []
    for step in plan["steps"]:
        if step["op"] == "restart":
            parts.append([])
        parts[-1].append(step)
    # Ranks that make no call and change no file leave nothing behind.
    acting = [p for p in parts if any(calls_of(s) or "checkpoint" in s or "fault" in s for s in p)]
    acting += [] if parts[-1] in acting else parts[-1:]
    for start, *_ in acting:
        if "module" not in start:
            raise Unscriptable(
                f"the subject {start['subject']} is a C++ program, which a script cannot call"
            )
    return acting


def _features(plan: Json, stages: list[Stage], style: Style) -> set[str]:
    """Returns the features by which library.py chooses the helpers' lines."""
    states = [state for step in plan["steps"] for held in step["states"] for state in held.values()]
    tensors = [tensor for state in states for tensor in state["tensors"]]
    kinds = {tensor["kind"] for tensor in tensors}
    operations = {step["op"] for step in plan["steps"]}
    parallel = {job["parallel"] for stage in stages for job in stage.jobs.values()}
    releases = [each["versions"]["torch"].split(".")[:2] for each in plan["software"]]
    sizes = [math.prod(content["shape"]) for content in plan["contents"]]
    is_large = any(size > _MOST_ELEMENTS_BEFORE_FORK for size in sizes)
    measures_memory = any(role_of(problem) == "memory" for problem in plan["problems"])
    is_cuda = any(tensor["device"].startswith("cuda") for tensor in tensors)
    present = {
        "tensors": bool(tensors),
        "dtensor": "mesh" in kinds or bool(parallel & {"fsdp1", "fsdp2"}),
        "sharded_tensor": bool(kinds & {"flat", "shards"}),
        "parameter": any("requires_grad" in tensor for tensor in tensors),
        "meta": any(tensor["device"] == "meta" for tensor in tensors),
        "collectives": bool(operations & {"gather", "local", "consolidate"})
        or any(tensor["pending"] for tensor in tensors),
        "jobs": bool(parallel),
        "zero": "zero" in parallel,
        "fsdp": bool(parallel & {"fsdp1", "fsdp2"}),
        "scheduler": any(job["scheduler"] for stage in stages for job in stage.jobs.values())
        or "attach_scheduler" in operations,
        "precise": style.is_faithful or bool(parallel) or "corrupt" in operations,
        "subject": not all(stage.is_pytorch for stage in stages),
        "crash": plan["verdict"] == "crash",
        "victim": any(faults.victim_of(stage) is not None for stage in stages),
        "spawn": style.is_faithful or is_large or measures_memory,
        "poison": style.is_faithful,
        "memory": measures_memory,
        "cuda": is_cuda or plan["device"] == "cuda",
        "nccl": plan["backend"] == "nccl",
        "old_release": any((int(major), int(minor)) < (2, 5) for major, minor in releases),
        "large": any(size > _MOST_ELEMENTS_SHOWN for size in sizes),
    }
    return {name for name, is_present in present.items() if is_present}


def _launch(stage: Stage, function: str) -> Line:
    victim, ranks = faults.victim_of(stage), literal(stage.ranks)
    if victim is None:
        return Line(call("launch", function, "folder", ranks=ranks))
    return Line(call("launch_with_victim", function, "folder", ranks=ranks, victim=str(victim)))


def _main(plan: Json, stages: list[Stage], functions: list[str]) -> list[Line]:
    steps: list[Line] = []
    restarted: list[Line] = []
    for stage, function in zip(stages, functions):
        is_restarted = bool(plan["restart_python"]) and stage.start["number"] > 0
        lines = restarted if is_restarted else steps
        lines.append(_launch(stage, function))
        if stage is not stages[-1] and any(map(may_end_early, stage.steps)):
            lines += indented(f"if {REFUSED_MARKER}.exists():", [Line("sys.exit()")])
    if restarted:
        steps.append(Line("subprocess.run([RESTART_PYTHON, __file__, folder], check=True)"))
    body = [*indented("with tempfile.TemporaryDirectory() as folder:", steps), Line('print("OK")')]
    if restarted:
        again = [Line("folder = sys.argv[1]"), *restarted, Line("sys.exit()")]
        body = indented("if len(sys.argv) > 1:  # This is the other interpreter.", again) + body
    return indented('if __name__ == "__main__":', body)


def _constants(plan: Json, stages: list[Stage], file: Path) -> dict[str, str]:
    seconds = max(plan["timeout"] * _GROUP_TIMEOUT_FRACTION, 1)
    seconds += max(step.get("fault", {}).get("seconds", 0) for step in plan["steps"])
    other = f'os.environ.get("RESTART_PYTHON", {literal(plan["restart_python"])})'
    constants = {
        "TIMEOUT": f"TIMEOUT = timedelta(seconds={seconds:g})",
        "RESTART_PYTHON": f"RESTART_PYTHON = {other}",
    }
    for stage in (stage for stage in stages if not stage.is_pytorch):
        module = Path(stage.start["module"])
        name = stage.names.of(("module", stage.start["module"]), "SUBJECT_FILE")
        relative = os.path.relpath(module.parent.resolve() / module.name, file.resolve().parent)
        constants[name] = f"{name} = Path(__file__).resolve().parent / {literal(relative)}"
    return constants


def _docstring(paragraphs: list[str]) -> str:
    def escaped(text: str) -> str:
        shown = "".join(c if c.isprintable() and c != "\\" else repr(c)[1:-1] for c in text)
        return shown.replace('"""', r"\"\"\"")

    wrapped = [textwrap.fill(escaped(each), 96, break_long_words=False) for each in paragraphs]
    return '"""' + "\n\n".join(wrapped) + '\n"""'


def write_script(plan: Json, style: Style, file: Path, paragraphs: list[str]) -> Script:
    """Returns the script that is to be saved as `file`, with the paragraphs as its docstring."""
    _check_scriptable(plan)
    names = Names()
    parts = _split_at_restarts(plan)
    functions = ["reproduce"] if len(parts) == 1 else [f"job_{n + 1}" for n in range(len(parts))]
    functions = [names.of(("function", each), each) for each in functions]
    values = Values(plan, names, style)
    # The first pass shows which trained values are referred to, and the second records them.
    for _ in range(2):
        stages = [Stage(plan, steps, style, names, values) for steps in parts]
        bodies = [StageWriter(stage).body() for stage in stages]

    lines: list[Line] = []
    for function, body in zip(functions, bodies):
        lines += [*indented(f"def {function}(rank, folder, barrier):", body), Line(""), Line("")]
    rendered = [render(line) for line in lines]
    main = "\n".join(map(render, _main(plan, stages, functions)))
    above, helpers = library.support_for(
        "\n".join([*rendered, main]),
        {**_constants(plan, stages, file), **values.constants},
        _features(plan, stages, style),
    )
    text = f"{_docstring(paragraphs)}\n\n{above}\n\n\n"
    roles = {}
    number = text.count("\n") + 1
    for line, source in zip(lines, rendered):
        count = source.count("\n") + 1
        roles.update(dict.fromkeys(range(number, number + count), line.role) if line.role else {})
        number += count
    return Script(text + "\n".join(rendered) + "\n" + "\n\n\n".join([*helpers, main]) + "\n", roles)
