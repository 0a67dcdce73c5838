"""The command line of ci/gpu."""

from __future__ import annotations

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCENARIOS = ROOT / "scenarios"

EPILOG = """\
Options after -- go to `shardproof run` in the nccl and gloo stages, as in: -- --seed 1

Exit status: 0 all ran and passed; 1 something failed; 2 bad usage; 3 the build or the
dashboard failed; 75 nothing has failed, but the time ran out; 77 there is no GPU."""


class ExitError(Exception):
    """Ends ci/gpu with a message and an exit status."""

    def __init__(self, message: str, status: int = 3) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Options:
    """The parsed command line. `ci/gpu --help` explains the fields."""

    paths: list[Path]
    python: str
    deps: Path | None
    out: Path
    build: Path
    seconds: float
    bench: str
    repetitions: int
    all: bool
    afresh: bool
    stand_in: bool
    fetch: Path | None
    filters: list[str]  # The values of --filter among the options after --.
    run_options: list[str]  # The other options after --, for `shardproof run`.


def _absolute(text: str) -> Path:
    return Path(text).absolute()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ci/gpu",
        description="Builds against an installed PyTorch, runs the GPU scenarios on the reference\n"
        "and on PyTorch, then the benchmarks. Called again, it goes on where it stopped.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="*", type=_absolute, help="scenarios (scenarios/gpu)")
    add("--python", metavar="EXE", default="python3", help="whose PyTorch to use (python3)")
    add("--deps", metavar="FOLDER", type=_absolute, help="what --fetch has downloaded")
    add("--out", metavar="FOLDER", type=_absolute, help="for the results (build/gpu-results)")
    add("--minutes", metavar="N", type=float, default=9, help="the budget of this call (9)")
    add("--bench", metavar="GLOB", default="*", help="which benchmarks to run (all), or none")
    add("--repetitions", metavar="N", type=int, default=3, help="of each benchmark (3)")
    add("--all", action="store_true", help="also run every other bundled scenario under NCCL")
    add("--afresh", action="store_true", help="set the results so far aside, and start again")
    add("--stand-in", action="store_true", help="rehearse on the stand-in device, with no GPU")
    add("--fetch", metavar="FOLDER", type=_absolute, help="only download what --deps needs")
    return parser


def parse(words: list[str]) -> Options:
    split = words.index("--") if "--" in words else len(words)
    parser = _parser()
    given = parser.parse_intermixed_args(words[:split])
    if not 0 < given.minutes <= 10_000 or not 0 < given.repetitions <= 10_000:
        parser.error("--minutes and --repetitions must be above 0, and at most 10000")
    for path in [*given.paths, given.deps]:
        if path and not path.exists():
            parser.error(f"there is no file or folder {path}")
    for_run = argparse.ArgumentParser("ci/gpu --", add_help=False, allow_abbrev=False)
    for_run.add_argument("--filter", action="append", default=[])
    selection, run_options = for_run.parse_known_args(words[split + 1 :])
    return Options(
        paths=given.paths,
        python=given.python,
        deps=given.deps,
        out=given.out or ROOT / "build" / ("gpu-rehearsal" if given.stand_in else "gpu-results"),
        build=_absolute(os.environ.get("SHARDPROOF_BUILD_DIR") or str(ROOT / "build/gpu")),
        seconds=given.minutes * 60,
        bench=given.bench,
        repetitions=given.repetitions,
        all=given.all,
        afresh=given.afresh,
        stand_in=given.stand_in,
        fetch=given.fetch,
        filters=selection.filter,
        run_options=run_options,
    )
