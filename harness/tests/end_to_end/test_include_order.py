"""A folder includes only those above it in the tables of docs/architecture.md."""

import re

import pytest

from cpp_includes import LIBTORCH, includes
from driver import ROOT

# These are no layers of the product.
UNLISTED = {"impl": {"bench", "fuzz", "tests"}, "harness": {"python", "tests"}}


def listed_folders(top):
    """Returns the table's folders in order, each with whether it may include LibTorch."""
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(rf"^\| `{top}/(\w+)[\w/]*`( \*)? \|", page, re.MULTILINE)
    return {name: bool(star) for name, star in rows if name not in UNLISTED[top]}


def violations(top, order):
    """Returns the includes under the folder `top` that break that order."""
    found = []
    for position, folder in enumerate(order):
        later = list(order)[position + 1 :]
        for file, name in includes(top / folder):
            goes_down = name.split("/")[0] in later or ".." in name
            if goes_down or (LIBTORCH.match(name) and not order[folder]):
                found.append(f"{file.relative_to(top)} includes {name}")
    return found


@pytest.mark.parametrize("top", UNLISTED)
def test_the_page_lists_every_folder(top):
    present = {path.name for path in (ROOT / top).iterdir() if any(path.rglob("*.h"))}
    assert set(listed_folders(top)) == present - UNLISTED[top]


@pytest.mark.parametrize("top", UNLISTED)
def test_no_folder_includes_a_later_one(top):
    assert violations(ROOT / top, listed_folders(top)) == []


@pytest.mark.parametrize("name", ["upper/b.h", "../upper/b.h", "torch/types.h"])
def test_a_wrong_include_is_found(cli, name):
    cli.write(f'#include "{name}"\n', "lower/a.h")
    cli.write('#include "lower/a.h"\n#include <torch/types.h>\n', "upper/b.h")
    assert violations(cli.folder, {"lower": False, "upper": True}) == [f"lower/a.h includes {name}"]
