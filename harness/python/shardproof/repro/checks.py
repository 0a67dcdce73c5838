"""Writes the assertions around the step that failed.

A run checks everything after every step. A script checks only that step: its result, and whatever
else the run found wrong there. What it expects always comes from the model.
"""

from __future__ import annotations

import json
import re

from .plan import (
    Json,
    Keys,
    Tensor,
    has_problem,
    leaves_of,
    nearest_node,
    path_of,
    stalls,
    tensors_of,
    tree_of,
)
from .source import Expr, Line, assign, call, chain, indented, literal
from .stage import Stage, in_folder
from .states import local_tensors
from .values import subscripts

# Of a state with more leaves than this, only the part that the run found wrong is compared.
_MOST_LEAVES = 12

# The words by which a problem is recognised, with the role of the lines that check for it.
_ROLES = {
    "expected the memory that it had": "in_place",
    "expected it tied to": "tied",
    "expected memory of its own": "own_memory",
    "of the buffer around it is wrong": "margins",
    "changed the global random generator": "generators",
    "of extra memory": "memory",
    "to be refused with": "refusal",
    "expected a message that matches": "message",
    "although other ranks refused": "agreement",
    "as if its save had succeeded": "versions",
    "unlike another rank": "versions",
}
_GENERATORS = {
    "torch": "torch.get_rng_state().tolist()",
    "random": "random.getstate()",
    "numpy": "[numpy.asarray(part).tolist() for part in numpy.random.get_state()]",
    "cuda": "torch.cuda.get_rng_state().tolist()",
}


def role_of(problem: Json) -> str:
    """Returns the role of the lines at which the script fails if it has this problem."""
    text = problem["text"]
    if not problem["state"] and re.match(r"(expected a refusal with \w+, but )?\w+ raised ", text):
        return "call"
    # A state's problem may quote a user's text, which only follows the first words.
    start = text.partition('"')[0] if problem["state"] else text
    default = "values" if problem["state"] else ""
    return next((role for words, role in _ROLES.items() if words in start), default)


def returned_marker(step: int) -> str:
    """Returns the file that says that some rank returned from the save of that step."""
    return f"Path({in_folder(f'save{step}.returned')})"


def _assertion(condition: Expr, message: str, role: str) -> Line:
    return Line(call("expect", condition, literal(message)), role=role)


class Checks:
    def __init__(self, stage: Stage, step: Json) -> None:
        self._stage, self._step, self._plan = stage, step, stage.plan
        self._before = stage.step_before(step)["states"]

    def _problems(self, role: str) -> list[Json]:
        return [problem for problem in self._plan["problems"] if role_of(problem) == role]

    def _places(self, states: Json) -> list[tuple[str, Keys, Tensor]]:
        return [(name, *at) for name, state in states.items() for at in tensors_of(tree_of(state))]

    def _at(self, name: str, keys: Keys) -> str:
        return self._stage.state_of(name) + subscripts(keys)

    def _blamed(self, role: str, rank: int) -> list[tuple[Json, str, Json]]:
        """Returns the rank's first problem of that role, with its tensor's expression and JSON."""
        return [
            (problem, self._at(name, keys), tensor.json)
            for problem in self._problems(role)
            if rank in problem["ranks"]
            for name, keys, tensor in self._places(self._step["states"][rank])
            if (name, path_of(keys)) == (problem["state"], problem["path"])
        ][:1]

    def _others(self, states: Json, tensor: Json) -> list[str]:
        """Returns the places in `states` that must be the tensor's own memory."""
        places = self._places(states)
        same = [each for each in places if each[2].json["allocation"] == tensor["allocation"]]
        return [self._at(name, keys) for name, keys, _ in same]

    def _sharer(self, problem: Json, rank: int) -> str:
        """Returns the place with which the run found the problem's tensor to share memory."""
        for name, keys, _ in self._places(self._step["states"][rank]):
            owner = (
                "" if name == problem["state"] else f" of {json.dumps(name, ensure_ascii=False)}"
            )
            if problem["text"].endswith(f"shares memory with {path_of(keys)}{owner}"):
                return self._at(name, keys)
        return "None"

    def _views_beside(self, problem: Json, rank: int, tensor: Json) -> list[str]:
        """Returns all the local tensors in the buffers of the problem's tensor."""
        buffers = {local["view"]["buffer"] for local in tensor["locals"]}
        name = problem["state"]
        return [
            view
            for keys, each in tensors_of(tree_of(self._step["states"][rank][name]))
            if any(local["view"]["buffer"] in buffers for local in each.json["locals"])
            for view in local_tensors(self._at(name, keys), each.json)
        ]

    def _generators(self) -> list[str]:
        names = " ".join(each["text"].partition(",")[0] for each in self._problems("generators"))
        named = names.replace("changed the global random generator of", "")
        return [state for name, state in _GENERATORS.items() if name in named]

    def before_call(self, rank: int) -> list[Line]:
        lines = []
        for _, _, tensor in self._blamed("in_place", rank):
            for place in self._others(self._before[rank], tensor)[:1]:
                lines.append(assign("memory_before", f"memory_of({place})"))
        for problem, _, tensor in self._blamed("margins", rank):
            lines.append(
                assign("views", f"[{', '.join(self._views_beside(problem, rank, tensor))}]")
            )
        if generators := self._generators():
            lines.append(assign("before", f"[{', '.join(generators)}]"))
        if self._problems("memory"):
            lines.append(assign("resident", "reset_peak_memory()"))
        if stalls(self._plan):
            seconds = self._plan["timeout"] + self._step.get("fault", {}).get("seconds", 0)
            lines.append(Line(f"faulthandler.dump_traceback_later({seconds:g}, exit=True)"))
        return lines

    def on_errors(self, request: Json) -> list[Line]:
        """Returns the checks of `errors`, which holds what the call has raised, if anything."""
        refusal, lines = request.get("refusal"), []
        if refusal:
            message = f"{request['function']} returned, but must raise: {refusal['reason']}"
            lines.append(_assertion("errors", message, "refusal"))
        patterns = [] if request["reads_damage"] and not refusal else ["MISTAKE"]
        if not refusal or refusal["kind"] not in ("peer_lost", "timeout"):
            patterns.append("LOST_PEER")
        for problem in self._problems("call"):  # Only a deliberate TypeError is a refusal.
            for start in re.findall(r"TypeError: [^\n]{0,30}", problem["text"])[:1]:
                patterns.append(literal(re.escape(start)))
        if self._problems("call") or stalls(self._plan):
            check = call("raise_again_if", "errors", *dict.fromkeys(patterns))
            lines.append(Line(check, role="call"))
        if refusal and "message" in self._step:
            found = f"re.search({literal(self._step['message'])}, str(errors[0]))"
            message = f"expected a message that matches {self._step['message']}"
            lines.append(_assertion(found, message, "message"))
        if self._problems("agreement"):
            same = chain("len(set(", self._from_all("bool(errors)"), ")) == 1")
            lines.append(_assertion(same, "only some ranks raised an error", "agreement"))
        return lines

    def _from_all(self, value: Expr) -> Expr:
        return call("from_all_ranks", value, **self._stage.group_option("group"))

    def if_refused(self, rank: int) -> list[Line]:
        """Returns the checks after a refusal that the step allows, but does not require."""
        lines = []
        if has_problem(self._plan, "did not leave its states as they were"):
            lines += self._values(rank, self._before[rank])
        for outcome in self._plan["outcomes"]:
            for save in outcome["newer_saves"] if outcome["is_refused"] else []:
                lost = f"not {returned_marker(save)}.exists()"
                lines.append(_assertion(lost, "a save returned, but does not load", "versions"))
        return lines

    def _values(self, rank: int, states: Json) -> list[Line]:
        wrong: dict[str, Json | None] = {}
        for problem in self._problems("values"):
            if problem["state"] not in wrong or rank in problem["ranks"]:
                first = wrong.get(problem["state"])
                wrong[problem["state"]] = first if first and rank in first["ranks"] else problem
        is_refused = any("refusal" in each for each in self._step["calls"][rank])
        is_raised = self._problems("call") or self._plan["verdict"] != "wrong"
        if is_raised and not is_refused and "fault" not in self._step:
            wrong.setdefault(self._step["state"], None)  # Returning at all is not enough.
        lines = []
        for name in (name for name in wrong if name in states):
            tree, blamed = tree_of(states[name]), wrong[name]
            keys: Keys = ()
            if len(leaves_of(tree)) > _MOST_LEAVES:
                if blamed is None:
                    continue
                is_about_key = re.search(r"expected no key|found no key", blamed["text"])
                path = blamed["path"].rpartition("/")[0] if is_about_key else blamed["path"]
                keys, tree = nearest_node(tree, path)
            found, expected = self._at(name, keys), self._stage.states.expected(tree)
            lines.append(assign("expected", expected))
            label = literal(found.replace('"', "'"))
            lines.append(Line(call("expect_equal", found, "expected", label), role="values"))
        return lines

    def _versions(self, rank: int) -> list[Line]:
        """After an interrupted save, all ranks must find the same one of several checkpoints."""
        name, lines = self._step["state"], [assign("versions", "{}")]
        saves = sorted({outcome.get("version", 0) for outcome in self._plan["outcomes"]} - {0})
        for number, outcome in enumerate(self._plan["outcomes"], 1):
            if name not in outcome["states"][rank]:
                continue
            version = outcome.get("version")
            label = f"save {saves.index(version) + 1}" if version else "no checkpoint"
            if len(saves) + 1 < len(self._plan["outcomes"]) or version is None:
                label = f"possibility {number}"
            expected = self._stage.states.expected(tree_of(outcome["states"][rank][name]))
            entry = [assign(f"versions[{literal(label)}]", expected)]
            returned = " or ".join(f"{returned_marker(n)}.exists()" for n in outcome["newer_saves"])
            is_one = len(outcome["newer_saves"]) == 1
            condition = f"if not {returned if is_one else f'({returned})'}:"
            lines += indented(condition, entry) if returned else entry
        found = self._stage.state_of(name)
        group = self._stage.group_option("group")
        check = call("expect_one_of", found, "versions", literal(found), **group)
        return [*lines, Line(check, role="versions")]

    def on_cost(self, rank: int) -> list[Line]:
        """Returns the checks that must follow the call at once, whether it raised or not."""
        lines = [Line("faulthandler.cancel_dump_traceback_later()")] * stalls(self._plan)
        if self._problems("memory"):
            limits = self._step["max_extra_memory"]
            limit = limits[self._stage.members.index(rank) if len(limits) > 1 else 0]
            check = call("expect_peak_memory", "resident", most_extra_bytes=literal(limit))
            lines.append(Line(check, role="memory"))
        if generators := self._generators():
            same = f"before == [{', '.join(generators)}]"
            lines.append(_assertion(same, "the call changed a global generator", "generators"))
        return lines

    def on_values(self, rank: int) -> list[Line]:
        if len(self._plan["outcomes"]) > 1 and self._step["op"] == "load":
            return self._versions(rank)
        return self._values(rank, self._step["states"][rank])

    def on_memory(self, rank: int) -> list[Line]:
        lines = []
        for _, place, _ in self._blamed("in_place", rank):
            message = f"{place} has other memory or other strides than before"
            lines.append(_assertion(f"memory_of({place}) == memory_before", message, "in_place"))
        for _, place, tensor in self._blamed("tied", rank):
            others = self._others(self._step["states"][rank], tensor)
            for other in [each for each in others if each != place][:1]:
                same = f"memory_of({place}) == memory_of({other})"
                lines.append(_assertion(same, f"{place} is not tied to {other}", "tied"))
        for problem, place, _ in self._blamed("own_memory", rank):
            other = self._sharer(problem, rank)
            apart = f"not overlap({place}, {other})"
            lines.append(_assertion(apart, f"{place} shares memory with {other}", "own_memory"))
        for _, place, _ in self._blamed("margins", rank):
            message = f"the bytes around {place} in its buffer have changed"
            lines.append(_assertion("margins_are_untouched(views)", message, "margins"))
        return lines
