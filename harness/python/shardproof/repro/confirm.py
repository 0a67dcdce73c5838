"""Runs a script, and decides from its output whether it fails for the same reason as the case."""

from __future__ import annotations

import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .checks import role_of
from .plan import Json, nearest_node, stalls, tree_of
from .script import Script
from .values import subscripts

_SECONDS_TO_START = 180
_COMPARED_WORDS = 8
_LOST_PEER = re.compile("[Tt]imed out|Connection (closed|reset)|pair closure|gloo/transport/")
_RAISED = re.compile(r"(?s)\w+ raised (\w+)[^:]*: (.*)")


@dataclass(frozen=True)
class Trial:
    """One run of a script."""

    is_confirmed: bool
    # What the script found if it is confirmed, and otherwise a clause that says what it did.
    text: str


def _words(text: str) -> str:
    """Returns the words that do not depend on values, ranks or folders."""
    kept = [word for word in text.split() if not re.search(r"[\d/]", word)]
    return " ".join(re.findall(r"[A-Za-z_]+", " ".join(kept)))


def _shows_exception(problem: Json, output: str) -> bool:
    raised = _RAISED.search(problem["text"])
    if raised is None:
        return False
    # Of the exceptions that one carries, the output may show each on lines of its own.
    message = _words(re.split(r"\n|; \w+: ", raised[2])[0]).split()[:_COMPARED_WORDS]
    has_type = raised[1] == "nothing" or raised[1] in output
    return has_type and " ".join(message) in _words(output)


def _shows_difference(plan: Json, problem: Json, failure: str) -> bool:
    """Returns whether the script's assertion names the place that the run found wrong."""
    states = plan["steps"][-1]["states"][problem["ranks"][0]]
    if problem["state"] not in states:
        return True
    keys, _ = nearest_node(tree_of(states[problem["state"]]), problem["path"])
    if "found no key" in problem["text"]:
        return f"expected the key {keys[-1]!r}" in failure
    return subscripts(keys).replace('"', "'") in failure.replace('"', "'")


def _shows_crash(problem: Json, is_in_call: bool, output: str) -> bool:
    if killed := re.search(r"was killed by signal (\d+)", problem["text"]):
        # Only some signals let a rank print where it was.
        is_elsewhere = "Fatal Python error" in output and not is_in_call
        return f"with signal {signal.Signals(int(killed[1])).name}" in output and not is_elsewhere
    status = problem["text"].rpartition(" ")[2]
    # An uncaught exception ends a rank with a status too, and adds a traceback to the launcher's.
    return f"with exit code {status}" in output and "in start_rank" not in output


def _failed_assertions(output: str) -> list[str]:
    return re.findall(r"(?ms)^AssertionError: (rank \d+: .*?)\n(?=\S|\n|\Z)", output)


def _reason(plan: Json, script: Script, file: Path, output: str) -> str | None:
    """Returns what the script found, if that is one of the problems that the run found."""
    numbers = re.findall(rf'{re.escape(file.name)}", line (\d+)', output)
    roles = {script.roles.get(int(number)) for number in numbers}
    problems = [each for each in plan["problems"] if not each["lost_peer"]]
    if plan["verdict"] == "crash":
        is_same = _shows_crash(problems[0], "call" in roles, output)
        return f"a rank {problems[0]['text']}" if is_same else None
    if stalls(plan) and "call" in roles and re.search(r"(?m)^Timeout \(", output):
        return f"a rank did not finish the call within {plan['timeout']:g} s"
    if stalls(plan) and not problems and "call" in roles and _LOST_PEER.search(output):
        return str(plan["problems"][0]["text"])
    for problem in problems:
        role = role_of(problem)
        if role == "call" and "call" in roles and _shows_exception(problem, output):
            return str(problem["text"])
        is_checked = role in roles or (role == "values" and "versions" in roles)
        for failure in _failed_assertions(output) if role != "call" and is_checked else []:
            if role != "values" or _shows_difference(plan, problem, failure):
                return failure
    return None


def try_script(plan: Json, script: Script, file: Path) -> Trial:
    """Runs `file`, which holds the script, as a user would."""
    seconds = _SECONDS_TO_START + plan["timeout"] * len(plan["steps"])
    # A pipe would stay open for as long as any process that the subject has started.
    with tempfile.TemporaryFile() as log:
        try:
            command = [sys.executable, "-B", str(file.absolute())]
            status = subprocess.call(command, stdout=log, stderr=log, timeout=seconds)
        except subprocess.TimeoutExpired:
            return Trial(False, f"it did not end within {seconds:g} s")
        log.seek(0)
        output = log.read().decode(errors="replace")
    if status == 0:
        return Trial(False, "it passes")
    if reason := _reason(plan, script, file, output):
        return Trial(True, reason)
    errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", output)
    return Trial(False, f"it fails otherwise, with {errors[-1] if errors else f'status {status}'}")
