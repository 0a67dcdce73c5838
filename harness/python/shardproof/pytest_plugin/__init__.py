"""The pytest plugin, which collects scenario files as tests (docs/pytest.md).

pytest loads it in every run in an environment that has shardproof. So it must work with any pytest,
and start nothing in a suite that has no scenario.
"""

from __future__ import annotations

import pytest

_IS_SUPPORTED = getattr(pytest, "version_tuple", (0,)) >= (7,)

_SETTINGS = {
    "subject": "what scenarios test: a Python file, pytorch, reference or an executable "
    "(default: the nearest subject.py, or else as for `shardproof run`)",
    "python": "the interpreter for the ranks (default: pytest's own)",
    "args": "further options of `shardproof run`, such as --seed 3",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("shardproof")
    for name, purpose in _SETTINGS.items():
        group.addoption(f"--shardproof-{name}", metavar=name.upper(), help=purpose)
        parser.addini(f"shardproof_{name}", purpose)
    parser.addini(
        "shardproof_scenarios",
        "folders or globs whose TOML files are scenarios, whatever they hold",
        type="args",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "shardproof: a case of a shardproof scenario")
    if _IS_SUPPORTED:
        from .hooks import ScenarioHooks

        config.pluginmanager.register(ScenarioHooks(config), "shardproof-scenarios")


def pytest_report_header() -> list[str]:
    return [] if _IS_SUPPORTED else ["shardproof: collecting scenarios needs pytest 7 or later"]
