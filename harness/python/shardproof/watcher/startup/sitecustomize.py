"""Loads the watcher into each Python process of a command that `shardproof resume` has started.

Python imports the first `sitecustomize` on its path, and `resume` puts this folder first. It holds
nothing else, so it hides no module but the user's own `sitecustomize`, which is run here.
"""

import importlib.machinery
import importlib.util
import os
import sys


def _load(spec: importlib.machinery.ModuleSpec) -> None:
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    assert spec.loader is not None
    spec.loader.exec_module(module)


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    # Under this name, the watcher does not clash with another release that the program imports.
    package = os.path.join(os.path.dirname(here), "__init__.py")
    watcher = importlib.util.spec_from_file_location("_shardproof_watcher", package)
    own = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if watcher is not None:
        _load(watcher)
        sys.modules[watcher.name].watch_once_torch_is_imported()
    if own is not None:
        _load(own)


_start()
