"""The plugin takes every scenario, even one with a mistake, and no other TOML file."""

import json
import re

import pytest

from driver import GATHER, ROOT, SCENARIOS
from shardproof.pytest_plugin.recognition import TOP_LEVEL_KEYS, Recogniser

PROGRAM = 'description = "A job."\n[program]\ncommand = ["python", "train.py", "{out}"]\n'
TRAINING = """description = "A step."
[job.a]
[[step]]
op = "train"
job = "a"
"""
OTHERS = {
    "empty": "",
    "comment": "# Nothing yet.\n",
    "ruff": 'line-length = 100\n[lint]\nselect = ["E"]\n',
    "cargo": '[package]\nname = "a"\ndescription = "Mine."\n[dependencies]\n',
    "steps": "steps = 1000\n",
    "config": 'description = "A run."\nsteps = 10\nlr = 1e-3\n',
    "lora": 'description = "LoRA."\nrank = 8\nalpha = 16\n',
    "titan": '[job]\ndescription = "Llama."\n[training]\nsteps = 10\n[checkpoint]\nfolder = "a"\n',
    "mesh": 'description = "A run."\nranks = 8\n[parallel]\ntensor = [2, 4]\n[model]\n[state]\n',
    "pipeline": 'name = "ci"\ndescription = "Builds."\n[[step]]\nname = "a"\nrun = "make"\n',
    "images": 'name = "a"\ninput = "b"\n[[steps]]\nop = "load"\n[[steps]]\nop = "resize"\n',
    "service": '[program]\nname = "web"\ncommand = "serve"\n[logging]\nlevel = 1\n',
    "quotes": f"name = \"a\"\ntext = '''{GATHER}'''\n",
}


def is_taken(cli, text):
    return Recogniser().is_scenario(cli.write(text))


def test_every_bundled_scenario_is_taken_even_alone(cli):
    files = list(SCENARIOS.rglob("*.toml"))
    assert len(files) > 100
    assert [file for file in files if not is_taken(cli, file.read_bytes())] == []


def with_one_mistake(text):
    """Yields the text with each line left out, and with each word and sign damaged."""
    for line in re.finditer(r".+\n", text):
        yield text[: line.start()] + text[line.end() :]
    for part in re.finditer(r"\w+|\S", text):
        for damaged in (part[0][:-1], part[0] + "s", "x"):
            yield text[: part.start()] + damaged + text[part.end() :]
    yield 'name = "a"\n' + text
    yield text + "[extra]\n"
    yield text.encode("utf-16")


@pytest.mark.parametrize("text", [GATHER, PROGRAM], ids=["steps", "program"])
def test_a_scenario_with_any_one_mistake_is_taken(cli, text):
    assert [each for each in with_one_mistake(text) if not is_taken(cli, each)] == []


@pytest.mark.parametrize("text", [GATHER, PROGRAM, TRAINING], ids=["steps", "program", "job"])
def test_a_scenario_that_is_half_written_is_taken_beside_another(cli, text):
    cli.write(GATHER, "topic/whole.toml")
    starts = [text[:length] for length in range(2, len(text))]
    assert [each for each in starts if not is_taken(cli, each)] == []


@pytest.mark.parametrize("name", OTHERS)
def test_another_tools_file_is_left_even_beside_a_scenario(cli, name):
    cli.write(GATHER, "topic/whole.toml")
    assert not is_taken(cli, OTHERS[name])


def test_the_keys_are_those_of_the_schema():
    schema = json.loads((ROOT / "schema/scenario.schema.json").read_bytes())
    forms = [
        schema["definitions"][form["$ref"].split("/")[-1]] if "$ref" in form else form
        for form in schema["anyOf"]
    ]
    assert set(TOP_LEVEL_KEYS) == {key for form in forms for key in form["properties"]}
