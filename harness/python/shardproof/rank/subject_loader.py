"""Imports the subject, which is the module whose functions are under test."""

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

from .errors import HarnessError
from .operations import SUBJECT_OPERATIONS

BUILT_IN = "pytorch"

_FUNCTIONS = [each.name for each in SUBJECT_OPERATIONS]
_SYNONYMS = {synonym: each.name for each in SUBJECT_OPERATIONS for synonym in each.synonyms}


def _import_file(file: Path) -> ModuleType:
    """Imports a user's file with its folder first on the search path, as a script has it."""
    # shardproof's folder leaves the search path, so that it hides none of the user's modules.
    library = Path(__file__).resolve().parents[2]
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != library]
    # A file that is named like a loaded module, such as shardproof.py, must not replace it.
    is_taken = "." in file.stem or file.stem in sys.modules
    name = "shardproof_subject" if is_taken else file.stem
    sys.path.insert(0, str(file.parent))
    sys.argv = [str(file)]
    # Cached bytecode would litter the user's folders, and hide an edit made within the same second.
    sys.dont_write_bytecode = True

    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise HarnessError(f"{file} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException as error:
        # The traceback starts at the user's file, since the frames above it would only distract.
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != str(file):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise HarnessError(f"cannot import the subject {file}: {cause}") from None
    return module


def _refuse_misspelt_functions(file: Path, module: ModuleType) -> None:
    """Raises HarnessError if a function's name is close to that of an operation that is missing.

    Otherwise the cases for that operation would be skipped without a warning. A function that the
    file itself uses is taken for a helper.
    """
    tree = ast.parse(file.read_bytes())
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    missing = [each.name for each in SUBJECT_OPERATIONS if not each.is_defined_by(module)]
    misspellings = []
    for node in tree.body:
        name = node.name if isinstance(node, (ast.FunctionDef, ast.ClassDef)) else "_"
        if name.startswith("_") or name in used or name in _FUNCTIONS:
            continue
        spelling = _SYNONYMS.get(name, name.lower())
        meant = difflib.get_close_matches(spelling, missing, 1, 0.75)
        meant += [each for each in missing if re.fullmatch(f"{each}_(state|checkpoint).*", name)]
        if meant:
            misspellings.append(f"{name}, which nothing calls: did you mean {meant[0]}?")
    if misspellings:
        raise HarnessError(
            f"the subject {file} defines {' And '.join(misspellings)} "
            "Start a helper's name with an underscore."
        )


def load_subject(subject: str) -> ModuleType:
    """Imports the subject, which is "pytorch" or a file's path, or raises HarnessError."""
    if subject == BUILT_IN:
        return importlib.import_module("shardproof.pytorch")
    module = _import_file(Path(subject))
    _refuse_misspelt_functions(Path(subject), module)
    if not any(each.is_defined_by(module) for each in SUBJECT_OPERATIONS):
        raise HarnessError(f"the subject {subject} defines none of {', '.join(_FUNCTIONS)}")
    return module
