"""Writes the Markdown report that goes with a script."""

from __future__ import annotations

import os
import platform
import re
import shlex
from pathlib import Path

from .checks import role_of
from .plan import Json, calls_of

_MOST_PROBLEMS = 4
_MOST_CHARACTERS = 2000
_EXPECTED = {
    "values": "leaves every rank with the right keys, types and values",
    "versions": "finds one whole checkpoint, the same on all ranks, and none older than a save "
    "that has returned",
    "in_place": "leaves each tensor in the memory that it had",
    "tied": "keeps tied tensors tied",
    "own_memory": "gives separate tensors separate memory",
    "margins": "changes no byte outside its tensors",
    "generators": "leaves the global random generators as they were",
    "memory": "stays within its limit on extra memory",
    "agreement": "raises on every rank or on none",
}


def _text(text: str) -> str:
    """Returns one line of Markdown that shows the text as it is."""
    line = "".join(c if c.isprintable() else " " for c in text)
    return re.sub(r"([\\`*_\[\]<>|&~#$@!])", r"\\\1", " ".join(line.split()))


def _block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{text.strip()}\n{fence}"


def without_folders(plan: Json, text: str) -> str:
    """Removes the temporary folders, those of PyTorch's files, and colours."""
    for scratch in (plan["scratch"], os.environ.get("TMPDIR")):
        if scratch:
            text = re.sub(rf"{re.escape(scratch)}/[\w-]+(/disk)?/", "", text)
    return re.sub(r"/[^\s'\"]*/(site-packages|third_party)/|\x1b\[[\d;]*m", "", text)


def expected(plan: Json) -> str:
    """Returns a sentence without any text of the user's."""
    step = plan["steps"][-1]
    roles = [role_of(problem) for problem in plan["problems"]]
    if len(plan["outcomes"]) > 1 and step["op"] == "load":
        roles = ["versions"]
    promises = [_EXPECTED[role] for role in dict.fromkeys(roles) if role in _EXPECTED]
    if refusals := [each["refusal"]["kind"] for each in calls_of(step) if "refusal" in each]:
        cause = refusals[0].replace("_", " ")
        promises = [f"raises an error ({cause}) on every rank that takes part", *promises]
    elif plan["verdict"] != "wrong" and not promises:
        promises = ["returns or raises in time" if "fault" in step else "returns on every rank"]
    outcome = " and ".join(promises or [_EXPECTED["values"]])
    return f"The {step['op']} {outcome}{', or raises an error' * bool(step.get('may_refuse'))}."


def title(plan: Json) -> str:
    if plan["description"] != "A random scenario.":  # As `explore` describes all of its own.
        return f"Does not hold: {plan['description']}"
    outcomes = {"wrong": "goes wrong", "error": "raises", "hang": "hangs", "crash": "crashes"}
    return f"A {plan['steps'][-1]['op']} {outcomes[plan['verdict']]}."


def found_by_the_run(plan: Json) -> str:
    lines = [f"fault: {fault}" for fault in plan["faults"]]
    for problem in plan["problems"][:_MOST_PROBLEMS]:
        ranks = ", ".join(map(str, problem["ranks"]))
        place = "/".join(filter(None, (problem["state"], problem["path"])))
        lines.append(f"rank {ranks}: {place}{': ' * bool(place)}{problem['text']}")
    return "\n".join(lines)


def software(plan: Json) -> list[str]:
    """Returns what the ranks ran, in order."""
    parts = []
    for each in plan["software"]:
        versions = each["versions"]
        subject = "" if each["subject"] == "pytorch" else f"{each['subject']} on "
        python = f", Python {versions['python']}" if "python" in versions else ""
        parts.append(f"{subject}PyTorch {versions.get('torch', 'of no known version')}{python}")
    return parts


def write_report(plan: Json, found: str, script: Path | None, note: str) -> str:
    """`note` is a sentence on whether the script was confirmed, or on why there is none."""
    ranks = [step["ranks"] for step in plan["steps"] if step["op"] == "restart"]
    rows = {
        "Software": ", then ".join(software(plan)),
        "Ranks": ", then ".join(map(str, ranks)),
        "Backend and device": f"{plan['backend']}, {plan['device']}",
        "System": f"{platform.system()} {platform.machine()}",
        "Found by": f"shardproof {plan['shardproof']}, {plan['name']}, seed {plan['seed']}",
        **({"Earlier report": plan["source"]} if plan["source"] else {}),
    }
    found = without_folders(plan, found)
    parts = [
        f"# {_text(title(plan))}",
        "| | |\n|---|---|\n" + "\n".join(f"| {k} | {_text(v)} |" for k, v in rows.items()),
        "## Expected",
        expected(plan),
        "## Found",
        _block(found[:_MOST_CHARACTERS] + "..." * (len(found) > _MOST_CHARACTERS)),
        "## To reproduce",
        _text(note),
    ]
    if script is not None:
        parts.append(_block(f"python {shlex.quote(script.name)}", "sh"))
    scenario = _block(plan["scenario"], "toml")
    parts.append(f"<details><summary>The shrunk scenario</summary>\n\n{scenario}\n\n</details>")
    return "\n\n".join(parts) + "\n"
