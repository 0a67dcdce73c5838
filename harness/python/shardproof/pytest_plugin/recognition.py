"""Tells scenarios from a project's other TOML files.

A scenario with a mistake in it must be collected, so that the mistake is reported. It may not even
be TOML, so the text is not parsed. Instead, signs of a scenario are counted against keys that no
scenario has. A whole scenario has four signs or more.
"""

from __future__ import annotations

import difflib
import functools
import re
from dataclasses import dataclass
from pathlib import Path

# Only the start of a file is read, since a lock file may be large.
_MOST_BYTES = 64 << 10

TOP_LEVEL_KEYS = (
    *("description", "source", "timeout", "matrix", "known_failure", "program"),
    *("ranks", "members", "mesh", "hosts", "state", "submesh", "job", "step"),
)
# Each of these is a sign. The other keys are too common to mean anything.
_TELLING_KEYS = ("description", "matrix", "known_failure", "program", "ranks", "state", "step")

_OP = re.compile(r"""\bop["']?[ \t]*[=:]""")
_STATE_NAME = re.compile(r"""\b(from|into)["']?[ \t]*=""")
_COMMAND = re.compile(r"""\b(command|again|power_cut)["']?[ \t]*=""")
_OTHER_SIGNS = (
    re.compile(r"\{[ \t]*tensor[ \t]*=|\bshapes_from\b"),
    re.compile(r"""["'](shard|strided)\(\d"""),
)

_COMMENT_OR_LONG_STRING = re.compile(r'^[ \t]*#.*$|"""[^"]*"""|' r"'''[^']*'''", re.MULTILINE)
_HEADER = re.compile(r"""[ \t]*\[\[?[ \t]*["']?([A-Za-z_][\w-]*)["']?[ \t]*([.\]]|$)""")
_KEY = re.compile(r"""[ \t]*["']?([\w-]+)["']?[ \t]*[.=:]""")


@dataclass(frozen=True)
class _Evidence:
    signs: int
    foreign_keys: int
    is_unreadable: bool  # It is not empty, and yet no key can be made out.

    @property
    def is_enough(self) -> bool:
        return self.signs >= 2 + min(self.foreign_keys, 2)


def _top_level_keys(text: str) -> set[str]:
    keys = set()
    is_in_table = False
    depth = 0  # Of the lists and inline tables that earlier lines have left open.
    for line in text.splitlines():
        if header := _HEADER.match(line):
            if header[2] or _meant_key(header[1]):  # A broken header is no other tool's.
                keys.add(header[1])
            is_in_table = True
        elif not is_in_table:
            if depth <= 0 and (key := _KEY.match(line)):
                keys.add(key[1])
            depth += sum(map(line.count, "[{")) - sum(map(line.count, "]}"))
    return keys


def _meant_key(key: str) -> str | None:
    """Returns the scenario's key of which this one may be a misspelling."""
    close = difflib.get_close_matches(key.lower(), TOP_LEVEL_KEYS, 1, 0.75)
    return close[0] if close else None


def _weigh(text: str) -> _Evidence:
    names_schema = bool(re.search(r"(?m)^#:schema .*scenario\.schema\.json", text))
    text = _COMMENT_OR_LONG_STRING.sub("", text)
    keys = {key: _meant_key(key) for key in sorted(_top_level_keys(text))[:100]}
    meant = set(keys.values())
    foreign_keys = sum(each is None for each in keys.values())
    signs = len(meant.intersection(_TELLING_KEYS)) + 4 * names_schema
    signs += sum(bool(sign.search(text)) for sign in _OTHER_SIGNS)

    step_signs = bool(_OP.search(text)) + bool(_STATE_NAME.search(text))
    if "step" in meant and not step_signs:  # As in `steps = 1000`, or another tool's [[step]].
        signs -= 1
    elif meant & {"step", "state"}:
        signs += step_signs
    if "program" in meant or "description" in meant:
        has_out = "{out}" in text
        signs += has_out + bool((has_out or "program" in meant) and _COMMAND.search(text))
    return _Evidence(signs, foreign_keys, is_unreadable=not keys and bool(text.strip()))


def _evidence(file: Path) -> _Evidence:
    try:
        with file.open("rb") as stream:
            start = stream.read(_MOST_BYTES)
    except OSError:
        return _Evidence(0, 0, is_unreadable=True)
    # Without its null bytes, a file that was saved as UTF-16 can be recognised, and then refused.
    return _weigh(start.replace(b"\0", b"").decode("ascii", errors="ignore"))


def may_be_scenario(file: Path) -> bool:
    """Whether `shardproof run` would take the file if it found it in a folder."""
    is_hidden = file.name.startswith(".")
    return file.suffix.lower() == ".toml" and file.name != "pyproject.toml" and not is_hidden


class Recogniser:
    """Remembers which folders hold scenarios, so make one for each collection."""

    def __init__(self) -> None:
        self._holds_scenarios = functools.lru_cache(maxsize=None)(self._search)

    @staticmethod
    def _search(folder: Path) -> bool:
        files = filter(may_be_scenario, folder.iterdir())
        return any(file.is_file() and _evidence(file).is_enough for file in files)

    def is_scenario(self, file: Path) -> bool:
        evidence = _evidence(file)
        if evidence.is_enough:
            return True
        # Among scenarios, it is enough that nothing in the file belongs to another tool.
        is_plausible = evidence.is_unreadable or (evidence.signs > 0 and evidence.foreign_keys == 0)
        return is_plausible and self._holds_scenarios(file.parent)
