"""Loads the module under test."""

from __future__ import annotations

import ast
import difflib
import importlib
import importlib.util
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from .answers import Fault

BUILT_IN = "pytorch"
FUNCTIONS = (
    "gather",
    "local",
    "send",
    "recv",
    "broadcast",
    "consolidate",
    "save",
    "save_async",
    "load",
)

# Other libraries' names for them.
_SYNONYMS = {"async_save": "save_async", "receive": "recv", "all_gather": "gather"}


def _import_file(file: Path) -> ModuleType:
    # As for a script, the file's folder heads the search path. Ours leaves it.
    library = Path(__file__).resolve().parents[2]
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != library]
    is_taken = "." in file.stem or file.stem in sys.modules
    name = "shardproof_subject" if is_taken else file.stem
    sys.path.insert(0, str(file.parent))
    sys.argv = [str(file)]

    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise Fault(f"{file} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException as error:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != str(file):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise Fault(f"cannot import the subject {file}: {cause}") from None
    return module


def _refuse_misspelt_functions(file: Path, module: ModuleType) -> None:
    """Such a function would make its cases skips. A helper is told apart by being used."""
    tree = ast.parse(file.read_bytes())
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    missing = [name for name in FUNCTIONS if name not in functions_of(module)]
    slips = []
    for node in tree.body:
        name = node.name if isinstance(node, (ast.FunctionDef, ast.ClassDef)) else "_"
        if name.startswith("_") or name in used or name in FUNCTIONS:
            continue
        spelling = _SYNONYMS.get(name, name.lower())
        meant = difflib.get_close_matches(spelling, missing, 1, 0.75)
        meant += [each for each in missing if re.fullmatch(f"{each}_(state|checkpoint).*", name)]
        if meant:
            slips.append(f"{name}, which nothing calls: did you mean {meant[0]}?")
    if slips:
        raise Fault(
            f"the subject {file} defines {' And '.join(slips)} "
            "Start a helper's name with an underscore."
        )


def load_subject(spelling: str) -> ModuleType:
    if spelling == BUILT_IN:
        return importlib.import_module("shardproof.pytorch")
    module = _import_file(Path(spelling))
    _refuse_misspelt_functions(Path(spelling), module)
    if not functions_of(module):
        raise Fault(f"the subject {spelling} defines none of {', '.join(FUNCTIONS)}")
    return module


def functions_of(module: ModuleType) -> list[str]:
    return [name for name in FUNCTIONS if callable(getattr(module, name, None))]
