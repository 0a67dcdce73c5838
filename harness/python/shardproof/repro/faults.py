"""Writes a step's fault, or the damage of a `corrupt` step, with Python's own means."""

from __future__ import annotations

import re

from .plan import Json, Style, Unscriptable
from .source import Expr, Line, call, chain, indented, literal
from .stage import Stage, in_folder

_OBSTACLES = {
    "power_cut": "a power cut loses what was not synced, and a script cannot make a disk forget",
    "short_write": "a script cannot make the kernel take only a part of one write",
}
_ACTIONS = {
    "kill": "lambda: os.kill(os.getpid(), signal.SIGKILL)",
    "stop": "lambda: os.kill(os.getpid(), signal.SIGSTOP)",
    "enospc": "lambda: fail_with(errno.ENOSPC)",
    "eio": "lambda: fail_with(errno.EIO)",
    "delay": "lambda: time.sleep({seconds})",
}


def is_disrupted(step: Json) -> bool:
    return "fault" in step and step["fault"]["action"] != "delay"


def victim_of(stage: Stage) -> int | None:
    """Returns the rank that is killed or stopped in the stage's last step, if there is one."""
    fault = stage.steps[-1].get("fault", {})
    return int(fault["rank"]) if fault.get("action") in ("kill", "stop") else None


def styles_for(plan: Json) -> list[Style]:
    """Returns the styles to try, plainest first.

    Python cannot count a process's writes, nor see the file calls of compiled code. But the kernel
    can limit a file's size, so a fault may strike at one of a few sizes instead.
    """
    styles = [Style()]
    if any(is_disrupted(step) and step["fault"]["at"] != "start" for step in plan["steps"]):
        styles.append(Style(names_file=True))  # A count varies if ranks race to make a folder.
        styles += [Style(write_limit=limit) for limit in (0, 100, 1000)]
    return [*styles, Style(is_faithful=True)]


def write_fault_at_start(stage: Stage, step: Json) -> None:
    fault = step.get("fault")
    if fault is None:
        return
    if fault["action"] in _OBSTACLES:
        raise Unscriptable(_OBSTACLES[fault["action"]])
    if _strikes_at_start(step):
        action = _ACTIONS[fault["action"]].format(**fault).partition("lambda: ")[2]
        stage.write_on([fault["rank"]], [Line(action)])


def _strikes_at_start(step: Json) -> bool:
    at = step["fault"]["at"]
    return at == "start" or (at in ("write", "any") and not is_disrupted(step))


def under_fault(stage: Stage, step: Json, lines: list[Line]) -> list[Line]:
    """Returns the statements of a rank's calls inside the fault that strikes their file calls."""
    if "fault" not in step or _strikes_at_start(step):
        return lines
    fault, limit = step["fault"], stage.style.write_limit
    keywords: dict[str, Expr] = {"here": f"rank == {fault['rank']}"}
    if fault["at"] in ("write", "any") or (limit is not None and is_disrupted(step)):
        # Unless the signal has a handler, it kills. If it is ignored, the write fails.
        stop = "lambda *_: os.kill(os.getpid(), signal.SIGSTOP)"
        handler = {"kill": "signal.SIG_DFL", "stop": stop}.get(fault["action"], "signal.SIG_IGN")
        manager = call("file_size_limit", literal(limit or 0), handler, **keywords)
    else:
        action = _ACTIONS[fault["action"]].format(**fault)
        if fault["action"] == "enospc":
            keywords["and_later"] = "True"
        arguments: list[Expr] = [literal(fault["nth"]), literal(fault["at"]), "folder", action]
        struck = rf"(?s)in step {step['number']}, .*? at create \d+ \((.*)\)"
        for match in filter(None, (re.fullmatch(struck, each) for each in stage.plan["faults"])):
            if stage.style.names_file:
                arguments = ["1", literal("create"), in_folder(match[1]), action]
        manager = call("at_file_call", *arguments, **keywords)
    return indented(chain("with ", manager, ":"), lines)


def _swept_damage(stage: Stage, step: Json) -> Expr:
    """Returns the damage at which the run's sweep failed, as the run has described it."""
    prefix = f"in step {step['number']}, "
    text = next(each for each in stage.plan["faults"] if each.startswith(prefix))[len(prefix) :]
    folder = step["checkpoint"].rpartition("/")[0]

    def file(name: str) -> str:
        return f"Path({in_folder(f'{folder}/{name}'.lstrip('/'))})"

    if step["how"] == "delete":
        return f"{file(text.rpartition(' was deleted')[0])}.unlink()"
    if step["how"] == "truncate":
        name, _, length = text.rpartition(" was cut to ")
        return call("os.truncate", file(name), length.split()[0])
    ((bit, byte, name),) = re.findall(r"(?s)^bit (\d) of byte (\d+) of (.*) was flipped$", text)
    return call("flip_bit", file(name), byte, bit=bit)


def damage(stage: Stage, step: Json) -> Expr:
    if step["file"] == "each":
        return _swept_damage(stage, step)
    checkpoint = in_folder(step["checkpoint"])
    if step["how"] == "flip_bit" and step["file"] == "data":
        first = next(each for each in step["saved"]["tensors"] if 0 not in each["shape"])
        return call("flip_bit_in_tensor", checkpoint, stage.values.of(first["content"]))
    file = call("file_of", checkpoint, is_index=str(step["file"] == "index"))
    if step["how"] == "delete":
        return chain(file, ".unlink()")
    if step["how"] == "truncate":
        return call("cut_in_half", file)
    return call("flip_bit_in_index", file, bit=str(step["number"] % 8))
