"""The plugin's settings, from pytest's command line and its configuration file."""

from __future__ import annotations

import glob
import os
import shlex
from pathlib import Path

import pytest

_BUILT_IN_SUBJECTS = ("pytorch", "reference")


class Settings:
    """A path on the command line starts at the working folder, and one in the file at that file."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.working_folder: Path = config.invocation_params.dir
        self._file_folder: Path = config.inipath.parent if config.inipath else config.rootpath

        subject, folder = self._setting("subject")
        is_path = subject and subject not in _BUILT_IN_SUBJECTS
        self._subject = self._shown(folder / subject) if is_path else subject or None

        python, folder = self._setting("python")
        self.python = str(folder / python) if "/" in python else python or None

        arguments = self._setting("args")[0]
        try:
            self.options = shlex.split(arguments)
        except ValueError as error:
            raise pytest.UsageError(f"cannot split shardproof's {arguments!r}: {error}") from None

        self._declared: set[Path] = set()
        for pattern in config.getini("shardproof_scenarios"):
            whole = os.path.join(glob.escape(str(self._file_folder)), pattern)
            if not (found := glob.glob(whole, recursive=True)):
                raise pytest.UsageError(f"shardproof_scenarios: nothing matches {pattern!r}")
            self._declared.update(Path(os.path.abspath(each)) for each in found)

    def _setting(self, name: str) -> tuple[str, Path]:
        """Returns the value, which may be empty, and the folder that a path in it starts at."""
        given = self._config.getoption(f"shardproof_{name}")
        if given is not None:
            return given, self.working_folder
        return self._config.getini(f"shardproof_{name}"), self._file_folder

    def _shown(self, path: Path) -> str:
        if self.working_folder not in path.parents:
            return str(path)
        short = str(path.relative_to(self.working_folder))
        return f"./{short}" if short in _BUILT_IN_SUBJECTS or short.startswith("-") else short

    def is_declared_scenario(self, file: Path) -> bool:
        return not self._declared.isdisjoint([file, *file.parents])

    def subject_for(self, file: Path) -> str | None:
        """Returns the subject for a scenario or a test file, or None for the binary's default."""
        if self._subject or any(word.split("=")[0] == "--subject" for word in self.options):
            return self._subject
        root = self._config.rootpath
        for folder in file.parents:
            if (folder / "subject.py").is_file():
                return self._shown(folder / "subject.py")
            if root not in folder.parents:
                break
        return None

    def variables(self) -> dict[str, str]:
        """Returns the variables that let a subject import what pytest's `pythonpath` lets tests."""
        folders = [*map(str, self._config.getini("pythonpath")), os.environ.get("PYTHONPATH")]
        return {"PYTHONPATH": os.pathsep.join(filter(None, folders))} if any(folders) else {}
