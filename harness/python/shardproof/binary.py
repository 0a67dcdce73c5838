"""Where the shardproof binary is, and the variables that tie it to this Python environment."""

from __future__ import annotations

import os
import shutil
import sys
import sysconfig
from pathlib import Path


def find_binary() -> str:
    """Returns the wheel's binary. Outside a wheel, as in a checkout, SHARDPROOF_BINARY names it."""
    own = Path(__file__).parent / "tree/bin/shardproof"
    if own.exists():
        return str(own)
    if named := os.environ.get("SHARDPROOF_BINARY"):
        return os.path.abspath(named)
    raise FileNotFoundError(
        f"there is no {own}; install shardproof with pip, or name a binary in SHARDPROOF_BINARY"
    )


def _command() -> str:
    """Returns how to call this environment's shardproof from a shell, even if it is not active."""
    own = Path(sysconfig.get_path("scripts")) / "shardproof"
    on_path = shutil.which("shardproof")
    return str(own) if own.exists() and not (on_path and own.samefile(on_path)) else "shardproof"


def binary_environment() -> dict[str, str]:
    """Returns this process's variables, with the default interpreter and the command to suggest."""
    return {**os.environ, "SHARDPROOF_PYTHON": sys.executable, "SHARDPROOF_COMMAND": _command()}
