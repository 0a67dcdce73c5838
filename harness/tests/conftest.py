"""The fixture that the harness's tests share. This file also lets them import `driver`."""

import pytest

from driver import Cli


def pytest_make_parametrize_id(val, argname):
    """Keeps the text of a whole scenario out of a test's name."""
    return argname if isinstance(val, str) and "\n" in val else None


@pytest.fixture
def cli(tmp_path_factory):
    return Cli(tmp_path_factory)
