"""The links between the README, the docs and the source lead somewhere."""

import re

import pytest

from reader import PAGES

LINKS = [
    pytest.param(page, name, anchor, id=f"{page.name}: {name}#{anchor}")
    for page in PAGES
    for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text())
]


@pytest.mark.parametrize("page, name, anchor", LINKS)
def test_a_link_leads_to_a_file_and_a_heading(page, name, anchor):
    target = page.parent / name if name else page
    assert target.exists()
    if anchor:
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
