"""Finds the interpreter's PyTorch, and builds shardproof against it."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .commands import CommandRunner
from .dependencies import unpack_libraries
from .options import ROOT, ExitError, Options

SOURCES = [ROOT / name for name in ("CMakeLists.txt", "cmake", "harness", "impl")]
STATUS_UNFINISHED = 75

PROBE = """
import json, os, sys, torch
gpus = [torch.cuda.get_device_name(gpu) for gpu in range(torch.cuda.device_count())]
print(json.dumps([sys.executable, os.path.dirname(torch.__file__), torch.__version__, gpus]))
"""


@dataclass(frozen=True)
class PyTorch:
    python: str
    folder: str
    version: str
    gpus: list[str]


def find_pytorch(python: str) -> PyTorch:
    advice = "choose another interpreter with --python"
    if not shutil.which(python):
        raise ExitError(f"there is no program {python}; {advice}", 2)
    probe = subprocess.run([python, "-c", PROBE], capture_output=True, text=True)
    if probe.returncode != 0:
        raise ExitError(f"{python} cannot use PyTorch; {advice}\n{probe.stderr.strip()}")
    return PyTorch(*json.loads(probe.stdout.splitlines()[-1]))


def digest(paths: list[Path]) -> str:
    """Hashes the relative names and contents of the files under the paths, and not their times."""
    total = hashlib.sha256()
    for top in paths:
        for file in sorted(top.rglob("*")) if top.is_dir() else [top]:
            if file.is_file() and "__pycache__" not in file.parts:
                total.update(os.fsencode(file.relative_to(top.parent)) + file.read_bytes())
    return total.hexdigest()


def _configuration(options: Options, pytorch: PyTorch) -> list[str]:
    prefixes = [pytorch.folder]
    if options.deps:
        prefixes.append(str(unpack_libraries(options.deps, options.build)))
    return [
        *("cmake", "--fresh", "--preset", "release", "-S", str(ROOT), "-B", str(options.build)),
        f"-DSHARDPROOF_CUDA={'AUTO' if options.stand_in else 'ON'}",
        "-DSHARDPROOF_REFERENCE=ON",
        "-DSHARDPROOF_BUILD_DOUBLES=ON",
        "-DSHARDPROOF_BUILD_TESTS=OFF",
        "-DSHARDPROOF_INSTALL=OFF",
        f"-DCMAKE_CXX_COMPILER_LAUNCHER={shutil.which('ccache') or ''}",
        f"-DCMAKE_PREFIX_PATH={';'.join(prefixes)}",
    ]


def build(options: Options, pytorch: PyTorch, runner: CommandRunner) -> Path:
    """Builds the binary if necessary, and returns its path. SHARDPROOF_BINARY overrides that."""
    if given := os.environ.get("SHARDPROOF_BINARY"):
        return Path(given).absolute()
    target, folder = "shardproof_programs", options.build
    if options.stand_in:
        target, folder = "shardproof_on_doubles", folder / "harness/tests/doubles"
    binary = folder / "bin/shardproof"
    # The stamp goes by the sources' content. A copy of the tree has new modification times, for
    # which Ninja would build everything again.
    stamp, wanted = options.build / f".built-{target}", f"{digest(SOURCES)} {pytorch}"
    if binary.exists() and stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return binary

    # pip installs CMake and Ninja beside the interpreter.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(pytorch.python), os.environ["PATH"]])
    for tool in ("cmake", "ninja", os.environ.get("CXX", "c++")):
        if not shutil.which(tool):
            raise ExitError(f"there is no {tool} on PATH")
    options.build.mkdir(parents=True, exist_ok=True)
    for old in options.build.glob(".built-*"):
        old.unlink()
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    ninja = ["ninja", "-C", str(options.build), "-j", jobs, target]
    for command in (_configuration(options, pytorch), ninja):
        status = runner.run(command)
        if status is None:
            raise ExitError(
                "the time ran out during the build; call again to go on", STATUS_UNFINISHED
            )
        if status != 0:
            raise ExitError(
                "the build failed; if a small library is missing, see --fetch and --deps"
            )
    stamp.write_text(wanted, encoding="utf-8")
    return binary
