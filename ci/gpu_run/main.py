"""The flow of ci/gpu: it builds, runs the stages, and writes the summary and the dashboard."""

from __future__ import annotations

import fcntl
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import dependencies
from .build import SOURCES, STATUS_UNFINISHED, PyTorch, build, digest, find_pytorch
from .commands import CommandRunner
from .options import SCENARIOS, ExitError, Options, parse
from .results import Results
from .schedule import run_stages
from .stages import plan
from .summary import Progress, summarise

STATUS_NO_GPU = 77
# This much of the time budget is kept for stopping a stage and drawing the dashboard.
SECONDS_TO_CONCLUDE = 20


def _exit_without_gpu(binary: Path, runner: CommandRunner) -> None:
    runner.log("\n== the core scenarios on the CPU, since there is no GPU")
    if runner.run([binary, "run", SCENARIOS / "core", "--no-skips"]) != 0:
        raise ExitError("no GPU is visible, and the build has not passed on the CPU either")
    raise ExitError(
        "the build works, but no GPU is visible; --stand-in rehearses the rest", STATUS_NO_GPU
    )


def _open_results(options: Options, pytorch: PyTorch, runner: CommandRunner) -> Results:
    inputs = {
        "sources": digest([*SOURCES, SCENARIOS]),
        "scenarios": digest([path for path in options.paths if SCENARIOS not in path.parents]),
        "torch": pytorch.version,
        "gpus": "stand-in" if options.stand_in else pytorch.gpus,
        "options": [*options.run_options, options.repetitions],
    }
    results = Results(options.out, inputs, options.repetitions, options.afresh)
    if results.moved_to:
        cause = "" if options.afresh else ", since the sources, options or machine have changed"
        runner.log(f"starting again{cause}; the earlier results are in {results.moved_to}")
    return results


def _draw_dashboard(options: Options, binary: Path, python: str, files: list[Path]) -> str:
    """Writes the site. Returns an error message, which is empty on success."""
    with tempfile.TemporaryDirectory() as work:
        environment = {"SHARDPROOF_REPORTS_PYTHON": python, **os.environ}
        if options.deps:
            dependencies.unpack_wheels(options.deps, Path(work))
            environment["PYTHONPATH"] = work
        # Each call shows one run, more complete than before, so no history is kept.
        places = ["--out", str(options.out / "site"), "--history", f"{work}/history.json"]
        report = subprocess.run(
            [binary, "report", *files, *places], env=environment, capture_output=True, text=True
        )
    return "" if report.returncode == 0 else report.stderr.strip() or "shardproof report failed"


def _run(options: Options, runner: CommandRunner) -> int:
    pytorch = find_pytorch(options.python)
    gpus = ", ".join(pytorch.gpus) or "no GPU"
    if options.stand_in:
        gpus = "A rehearsal on the stand-in device, which says nothing about GPUs"
    machine = f"{gpus}; PyTorch {pytorch.version}; {os.cpu_count()} cores"
    runner.log(f"== {machine}")
    binary = build(options, pytorch, runner)
    if not pytorch.gpus and not options.stand_in:
        _exit_without_gpu(binary, runner)

    stages = plan(options, binary, pytorch.python, options.out / ".rehearsal")
    results = _open_results(options, pytorch, runner)
    aborted_at = run_stages(stages, binary, results, runner)
    progress = [
        Progress(
            stage,
            results.cases(stage),
            results.left(stage),
            aborted_at.get(stage.title, []),
            results.insufficient_seconds(stage),
        )
        for stage in stages
    ]
    summary = summarise(machine, progress, results)
    (options.out / "summary.md").write_text(summary, encoding="utf-8")
    runner.log(f"\n{summary}")

    files = results.write_merged(stages)
    problem = _draw_dashboard(options, binary, pytorch.python, files) if files else ""
    runner.log(f"the results are in {options.out}")
    if files:
        runner.log(problem or f"the dashboard is {options.out / 'site/index.html'}")
    left = sum(len(each.left) for each in progress)
    if left:
        runner.log(f"cases left: {left}; call ci/gpu again with the same --out to go on")
    if any(each.fails for each in progress):
        return 1
    return 3 if problem else STATUS_UNFINISHED if left else 0


def _run_locked(options: Options) -> int:
    """Runs with a lock on the results folder, so that two calls cannot mix their results."""
    options.out.mkdir(parents=True, exist_ok=True)
    log = options.out / "log.txt"
    runner = CommandRunner(log, options.seconds - min(SECONDS_TO_CONCLUDE, options.seconds / 4))
    with log.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ExitError(f"another ci/gpu is using {options.out}", 2) from None
        try:
            return _run(options, runner)
        except ExitError as stop:
            runner.log(f"ci/gpu: {stop}")
            return stop.status


def main(words: list[str]) -> int:
    options = parse(words)
    try:
        if not options.fetch:
            return _run_locked(options)
        dependencies.fetch(options.fetch)
        print(f"{options.fetch} is ready for --deps")
        return 0
    except (ExitError, OSError) as problem:
        print(f"ci/gpu: {problem}", file=sys.stderr)
        return problem.status if isinstance(problem, ExitError) else 3
