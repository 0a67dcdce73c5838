"""Typed access to a JSON file, with errors that name the file and the field."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NoReturn

from .errors import BadInput

# These limits admit any real measurement, and keep ratios and sums of floats from overflowing.
SMALLEST, LARGEST = 1e-12, 1e18


class Fields:
    """A JSON value that knows its file and its place in that file.

    A getter raises BadInput if the value has another type. One that is given a default returns it
    for an absent or null value.
    """

    def __init__(self, raw: Any, file: Path, place: str = "") -> None:
        self.raw, self.file, self._place = raw, file, place

    @staticmethod
    def read(file: Path) -> Fields:
        try:
            return Fields(json.loads(file.read_bytes()), file)
        except OSError as error:
            raise BadInput(f"cannot read {file}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{file} is damaged, or is not JSON: {error}") from None

    def __getitem__(self, key: str) -> Fields:
        if not isinstance(self.raw, dict):
            self.fail("an object")
        return Fields(self.raw.get(key), self.file, f"{self._place}.{key}".lstrip("."))

    @property
    def is_absent(self) -> bool:
        return self.raw is None

    def fail(self, wanted: str) -> NoReturn:
        """Raises BadInput, saying what this value should have been."""
        found = "missing" if self.is_absent else json.dumps(self.raw)[:40]
        place = self._place or "the whole"
        raise BadInput(f"{self.file} is damaged: {place} should be {wanted}, but is {found}")

    def require_format(self, known: int) -> None:
        version = self["format"]
        if type(version.raw) is int and version.raw > known:
            raise BadInput(
                f"{self.file} has format {version.raw}, and this shardproof reads format {known}; "
                "use a newer shardproof"
            )
        if type(version.raw) is not int or version.raw != known:
            version.fail(str(known))

    def text(self, default: str | None = None) -> str:
        if self.is_absent and default is not None:
            return default
        if not isinstance(self.raw, str):
            self.fail("a string")
        return self.raw.encode(errors="replace").decode()  # JSON can encode a lone surrogate.

    def one_of(self, choices: tuple[str, ...]) -> str:
        if self.text() not in choices:
            self.fail("one of " + ", ".join(choices))
        return self.text()

    def flag(self) -> bool:
        if not self.is_absent and not isinstance(self.raw, bool):
            self.fail("true or false")
        return bool(self.raw)

    def count(self, default: int | None = None) -> int:
        """Returns a whole number. A negative one counts as 0."""
        if self.is_absent and default is not None:
            return default
        if type(self.raw) not in (int, float) or not abs(self.raw) <= LARGEST:
            self.fail("a number")
        return max(int(self.raw), 0)

    def duration(self) -> float:
        if type(self.raw) not in (int, float) or not SMALLEST <= self.raw <= LARGEST:
            self.fail("a positive number of seconds")
        return float(self.raw)

    def items(self, optional: bool = False) -> list[Fields]:
        if self.is_absent and optional:
            return []
        if not isinstance(self.raw, list):
            self.fail("a list")
        return [Fields(raw, self.file, f"{self._place}[{i}]") for i, raw in enumerate(self.raw)]
