"""Turns the names in a scenario, which may be any text, into variables of the script."""

from __future__ import annotations

import builtins
import keyword
import re
from typing import Hashable

from . import library

# The variables that the generated statements use for themselves.
_OWN = (
    *("rank", "folder", "barrier", "mesh", "group", "subject", "writing", "transport", "objects"),
    *("errors", "expected", "versions", "before", "views", "resident", "memory_before"),
    *("TIMEOUT", "RESTART_PYTHON"),
)


class Names:
    def __init__(self) -> None:
        self._taken = {*dir(builtins), *keyword.kwlist, *library.defined_names(), *_OWN}
        self._given: dict[Hashable, str] = {}

    def of(self, thing: Hashable, wish: str) -> str:
        """Returns the thing's variable, which is as close to `wish` as it can be."""
        if thing not in self._given:
            wish = re.sub(
                r"(?i)^the control's ", "", wish
            )  # As scenario/controls.cpp names states.
            stem = re.sub(r"[^A-Za-z0-9]+", "_", wish)[:40].strip("_")
            name = stem = stem if stem[:1].isalpha() else f"x{stem}"
            number = 1
            while name in self._taken:
                number += 1
                name = f"{stem}_{number}"
            self._taken.add(name)
            self._given[thing] = name
        return self._given[thing]
