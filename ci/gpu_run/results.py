"""The folder of results, from which a later call of ci/gpu also resumes.

Each invocation of shardproof writes its own results file, called a part, under parts/. It updates
that file after each case. The files beside parts/ are merged from the parts.
"""

from __future__ import annotations

import itertools
import json
from pathlib import Path
from typing import Any, Dict
from xml.etree import ElementTree

from .stages import Stage

Json = Dict[str, Any]

STEMS = ("nccl", "gloo", "pytorch", "bench")
OUR_FILES = [
    *(f"{stem}.{ending}" for stem in STEMS for ending in ("json", "xml")),
    *("parts", "site", "summary.md"),
]
# A JUnit file has a test of this name if its run was cut short.
ENDED_EARLY = "shardproof/run"


def sample_count(case: Json) -> int:
    return len(case["measurements"][0]["seconds"]) if case.get("measurements") else 0


def _replace(file: Path, data: bytes) -> None:
    draft = file.with_name(f".{file.name}.tmp")
    draft.write_bytes(data)
    draft.replace(file)


class Results:
    def __init__(self, folder: Path, inputs: Json, repetitions: int, afresh: bool) -> None:
        """Opens the folder. Earlier results are moved aside unless they had the same `inputs`."""
        self.folder, self.parts, self._repetitions = folder, folder / "parts", repetitions
        self._state_file = self.parts / "state"
        self._state: Json = {"inputs": inputs, "insufficient_seconds": {}}
        self.moved_to: Path | None = None
        earlier = json.loads(self._state_file.read_bytes()) if self._state_file.exists() else {}
        if earlier.get("inputs") == inputs and not afresh:
            self._state = earlier
        else:
            self._move_aside()
        self.parts.mkdir(exist_ok=True)
        self._save_state()

    def _move_aside(self) -> None:
        files = [self.folder / name for name in OUR_FILES if (self.folder / name).exists()]
        if files:
            places = (self.folder / f"earlier-{number}" for number in itertools.count(1))
            self.moved_to = next(place for place in places if not place.exists())
            self.moved_to.mkdir()
            for file in files:
                file.rename(self.moved_to / file.name)

    def _save_state(self) -> None:
        _replace(self._state_file, json.dumps(self._state).encode())

    def insufficient_seconds(self, stage: Stage) -> float:
        """Returns the longest time that the stage has run without finishing a case, or 0."""
        return float(self._state["insufficient_seconds"].get(stage.title, 0))

    def note_insufficient_seconds(self, stage: Stage, seconds: float) -> None:
        self._state["insufficient_seconds"][stage.title] = seconds
        self._save_state()

    def _parts_of(self, stem: str) -> list[Path]:
        return sorted(self.parts.glob(f"{stem}-*.json"))

    def new_part(self, stage: Stage) -> list[str]:
        """Returns the options that make shardproof write a new part for the stage."""
        part = self.parts / f"{stage.results}-{len(self._parts_of(stage.results)):04}"
        return ["--json", f"{part}.json", "--junit", f"{part}.xml"]

    def merged(self, stem: str) -> Json:
        """Merges the parts. Each case gets its latest result, unless that is a pass with fewer
        samples than an earlier one.
        """
        document: Json = {"environment": {}}
        cases: dict[str, Json] = {}
        for file in self._parts_of(stem):
            part = json.loads(file.read_bytes())
            document["format"] = part["format"]
            document["environment"].update(part["environment"])
            for case in part["cases"]:
                earlier = cases.get(case["name"], case)
                if case["verdict"] != "pass" or sample_count(case) >= sample_count(earlier):
                    cases[case["name"]] = case
        return {**document, "cases": list(cases.values())}

    def cases(self, stage: Stage) -> list[Json]:
        return [case for case in self.merged(stage.results)["cases"] if case["name"] in stage.cases]

    def left(self, stage: Stage) -> list[str]:
        """Returns the stage's cases that have no result yet, or too few samples."""
        done = {
            case["name"]
            for case in self.cases(stage)
            if not 0 < sample_count(case) < self._repetitions
        }
        return [name for name in stage.cases if name not in done]

    def write_merged(self, stages: list[Stage]) -> list[Path]:
        """Writes the merged JSON and JUnit files, and returns the paths of the JSON files."""
        files = []
        for stem in filter(self._parts_of, STEMS):
            left = sum(len(self.left(stage)) for stage in stages if stage.results == stem)
            shortfall = f"ci/gpu has not finished {left} of the cases" if left else ""
            document = {**self.merged(stem), **({"aborted": shortfall} if left else {})}
            files.append(self.folder / f"{stem}.json")
            _replace(files[-1], json.dumps(document, indent=1).encode())
            _replace(self.folder / f"{stem}.xml", self._merged_junit(stem, shortfall))
        return files

    def _merged_junit(self, stem: str, shortfall: str) -> bytes:
        tests = {
            test.get("name"): test
            for file in sorted(self.parts.glob(f"{stem}-*.xml"))
            for test in ElementTree.parse(file).iter("testcase")
            if test.get("name") != ENDED_EARLY
        }
        suites = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(suites, "testsuite", name=f"shardproof {stem}")
        suite.extend(tests.values())
        if shortfall:
            test = ElementTree.SubElement(suite, "testcase", name=ENDED_EARLY)
            ElementTree.SubElement(test, "error", type="aborted", message=shortfall)
        counted = {"tests": "testcase", "failures": "failure", "errors": "error"}
        for attribute, tag in {**counted, "skipped": "skipped"}.items():
            for node in (suites, suite):
                node.set(attribute, str(len(list(suite.iter(tag)))))
        return bytes(ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True))
