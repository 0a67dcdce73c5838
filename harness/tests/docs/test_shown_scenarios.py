"""The scenarios that the docs show are valid, and the whole ones pass."""

import json

import jsonschema
import pytest
import tomli

from driver import ROOT
from reader import PAGES, PYTORCH, blocks

SCHEMA = json.loads((ROOT / "schema/scenario.schema.json").read_bytes())
EXAMPLES = [
    pytest.param(text, id=page.name)
    for page in PAGES
    for kind, text in blocks(page)
    if kind == "toml"
]


def test_the_scenarios_are_found():
    assert len(EXAMPLES) > 4


@pytest.mark.parametrize("text", EXAMPLES)
def test_a_whole_one_passes_and_a_part_fits_the_schema(reader, text):
    scenario = tomli.loads(text)
    steps = {} if "program" in scenario else {"step": [{"op": "wait"}]}
    jsonschema.validate({"description": "", **steps, **scenario}, SCHEMA)
    if "program" in scenario:
        reader.place("shown.toml").write_text(text)
        reader.succeed("shardproof list shown.toml")
    if {"description", "step"} <= scenario.keys():
        reader.place("shown.toml").write_text(text)
        status, output = reader.shell("shardproof run shown.toml")
        if status == 77 and PYTORCH:
            status, output = reader.shell("shardproof run shown.toml --subject pytorch")
        assert status == 0, output
