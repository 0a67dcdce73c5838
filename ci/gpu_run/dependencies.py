"""Downloads and unpacks the libraries and Python packages that an offline machine may lack."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from .options import ROOT, ExitError

# Every system has its own C and C++ runtime libraries, which must not be replaced.
RUNTIME = re.compile(r"lib(c6?|gcc.*|stdc\+\+.*)(-dev)?")


def _listed(name: str) -> list[str]:
    lines = (ROOT / f"ci/env/{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def fetch(folder: Path) -> None:
    """Downloads the development packages, their shared libraries, and Plotly."""
    if not shutil.which("apt-get"):
        raise ExitError("--fetch needs apt-get; elsewhere, install what ci/env/debian.txt lists")
    packages = [
        name for name in _listed("debian") if re.fullmatch(r"(?!libgtest|libgmock).*-dev", name)
    ]
    depends = subprocess.run(
        ["apt-cache", "depends", "--important", *packages], stdout=subprocess.PIPE, text=True
    ).stdout
    libraries = re.findall(r"(?m)^ *Depends: (lib\S+)", depends)
    packages += sorted({name for name in libraries if not RUNTIME.fullmatch(name)})
    folder.mkdir(parents=True, exist_ok=True)
    if subprocess.call(["apt-get", "download", *packages], cwd=folder) != 0:
        raise ExitError("the download failed; try apt-get update first")
    # Jinja comes with PyTorch. The others are pure Python, so they suit any interpreter.
    wheels = [name for name in _listed("reports") if not name.startswith("jinja2")]
    pip = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--dest", str(folder)]
    if subprocess.call([*pip, *wheels]) != 0:
        raise ExitError(f"pip could not download {', '.join(wheels)}")


def unpack_libraries(deps: Path, build: Path) -> Path:
    """Unpacks the Debian packages into the build folder, and returns their prefix for CMake."""
    packages = sorted(deps.glob("*.deb"))
    if not packages:
        raise ExitError(f"{deps} has no packages; fill it with: ci/gpu --fetch {deps}", 2)
    for package in packages:
        if subprocess.call(["dpkg-deb", "--extract", package, build / "deps"]) != 0:
            raise ExitError(f"cannot unpack {package}")
    # The compiler looks in the architecture's own folder only under /usr/include.
    for folder in (build / "deps/usr/include").glob("*-linux-*"):
        shutil.copytree(folder, folder.parent, dirs_exist_ok=True)
    return build / "deps/usr"


def unpack_wheels(deps: Path, folder: Path) -> None:
    for wheel in deps.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
