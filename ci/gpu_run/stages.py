"""Plans what ci/gpu runs, and in which order. A stage is one shardproof command and its cases."""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .options import SCENARIOS, ExitError, Options

UNDER_NCCL = ["--device", "cuda", "--backend", "nccl"]
UNDER_GLOO = ["--device", "cuda", "--backend", "gloo"]
# A rehearsal on the stand-in device replaces the decoder's dimensions with these small ones.
MINIATURE = {"4096": "64", "32000": "128", "11008": "96"}


@dataclass(frozen=True)
class Stage:
    title: str
    results: str  # The stem of the files that its results go to.
    arguments: list[str]  # The arguments for shardproof, without the filters that choose cases.
    cases: list[str]

    @property
    def is_benchmark(self) -> bool:
        return self.results == "bench"

    @property
    def is_on_pytorch(self) -> bool:
        """Whether the subject is PyTorch, whose failures are reported but do not fail ci/gpu."""
        return self.results == "pytorch"


def _list_cases(binary: Path, paths: list[Path], filters: list[str]) -> list[str]:
    choice = [f"--filter={each}" for each in filters]
    listing = subprocess.run(
        [binary, "list", *paths, *choice, "--device", "cuda"], capture_output=True, encoding="utf-8"
    )
    if listing.returncode != 0:
        message = re.sub(r"^shardproof: ", "", listing.stderr.strip())
        raise ExitError(message, 2 if listing.returncode == 2 else 3)
    return listing.stdout.splitlines()


def _scenario_stages(options: Options, binary: Path, python: str) -> list[Stage]:
    def stage(title: str, results: str, paths: list[Path], *arguments: str) -> Stage:
        cases = _list_cases(binary, paths, options.filters if paths is chosen else [])
        return Stage(title, results, ["run", *map(str, paths), *arguments], cases)

    chosen = options.paths or [SCENARIOS / "gpu"]
    given = options.run_options
    if any(word.startswith("--subject") for word in given):
        given = ["--python", python, *given]
    pytorch = ["--subject", "pytorch", "--python", python]
    stages = [
        stage("scenarios under NCCL", "nccl", chosen, *UNDER_NCCL, "--no-skips", *given),
        stage("scenarios under Gloo", "gloo", chosen, *UNDER_GLOO, "--no-skips", *given),
        # Python cannot use the stand-in device.
        stage("core scenarios on PyTorch, on the CPU", "pytorch", [SCENARIOS / "core"], *pytorch)
        if options.stand_in
        else stage("scenarios on PyTorch under NCCL", "pytorch", chosen, *UNDER_NCCL, *pytorch),
    ]
    # The stand-in device cannot compute, so it cannot train.
    left_out = {"bench", *(["training"] if options.stand_in else [])}
    folders = [each for each in SCENARIOS.iterdir() if each.name not in left_out]
    # The faults come last, because they restart their ranks often and so are slow.
    for folder in sorted(folders if options.all else [], key=lambda f: (f.name == "faults", f)):
        if folder.is_dir() and folder not in chosen:
            stages.append(stage(f"{folder.name} under NCCL", "nccl", [folder], *UNDER_NCCL, *given))
    return stages


def _miniature(folder: Path, copy: Path) -> Path:
    copy.mkdir(parents=True, exist_ok=True)
    for file in folder.glob("*.toml"):
        text = file.read_text(encoding="utf-8")
        small = re.sub("|".join(MINIATURE), lambda size: MINIATURE[size[0]], text)
        (copy / file.name).write_text(small, encoding="utf-8")
    return copy


def _layers(case: str) -> int:
    found = re.search(r"layers=(\d+)", case)
    return int(found[1]) if found else 0


def _benchmark_stages(options: Options, binary: Path, python: str, work: Path) -> list[Stage]:
    decoders, other = SCENARIOS / "bench/gpu", "pytorch"
    if options.stand_in:
        decoders, link = _miniature(decoders, work / "gpu"), work / "peer"
        link.unlink(missing_ok=True)
        link.symlink_to(binary.with_name("shardproof-reference"))
        other = str(link)
    paths = [SCENARIOS / "bench/quick", decoders]
    arguments = ["bench", *map(str, paths), *UNDER_NCCL, "--no-skips", "--against", other]
    arguments += ["--python", python, "--repetitions", str(options.repetitions)]
    cases = sorted(_list_cases(binary, paths, [options.bench]), key=_layers)
    return [Stage(f"benchmark {case}", "bench", arguments, [case]) for case in cases]


def plan(options: Options, binary: Path, python: str, work: Path) -> list[Stage]:
    """Returns the stages in order. `work` is a folder for the files that a rehearsal needs."""
    stages = _scenario_stages(options, binary, python)
    if options.bench != "none":
        stages += _benchmark_stages(options, binary, python, work)
    return stages
