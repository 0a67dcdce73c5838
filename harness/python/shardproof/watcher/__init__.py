"""Reports each optimizer step of an unmodified program to `shardproof resume`.

The watcher changes no value, draws no random number and makes no collective call. This file does
not import PyTorch, so a process that never uses it pays nothing.
"""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _TorchFinder:
    """An import hook that lets the usual finders load `torch`, and then starts the watcher."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_watch(module: ModuleType) -> None:
            execute(module)
            from .steps import StepWatcher

            StepWatcher().install()

        spec.loader.exec_module = execute_and_watch  # type: ignore[method-assign]
        return spec


def watch_once_torch_is_imported() -> None:
    sys.meta_path.insert(0, _TorchFinder())
