"""The fixture `reader`, which runs shell commands as a reader of the docs would."""

import pytest

from reader import Reader


@pytest.fixture
def reader(cli):
    return Reader(cli.folder)
