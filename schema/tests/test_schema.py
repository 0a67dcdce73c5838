"""The schema and the parser agree. The parser's errors tell its keys and choices."""

import copy
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import jsonschema
import pytest
import tomli
import tomli_w

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((ROOT / "schema/scenario.schema.json").read_bytes())
VALIDATOR = jsonschema.Draft4Validator(SCHEMA)
FILES = sorted([*ROOT.glob("scenarios/**/*.toml"), *ROOT.glob("examples/**/*.toml")])
SCENARIOS = {file: tomli.loads(file.read_text(encoding="utf-8")) for file in FILES}
STRANGE = "qqqqqqqqqq"


def parser_error(scenario):
    """Returns the parser's error for the scenario, which is empty if it has none."""
    with tempfile.NamedTemporaryFile(suffix=".toml") as file:
        file.write(tomli_w.dumps(scenario).encode())
        file.flush()
        command = [os.environ["SHARDPROOF_BINARY"], "list", file.name]
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
    return done.stderr if done.returncode else ""


def choices_in(text):
    listed = re.search("the choices are: (.*)", text)
    return set(listed[1].split(", ")) if listed else None


def alternatives(schema):
    if "$ref" in schema:
        return alternatives(SCHEMA["definitions"][schema["$ref"].rpartition("/")[2]])
    if "anyOf" in schema and "type" not in schema:
        return [each for choice in schema["anyOf"] for each in alternatives(choice)]
    return [schema]


def tables(value, schema, path=()):
    """Yields each table within a value: its path, its schema, and the keys that it may have."""
    fitting = (
        each for each in alternatives(schema) if VALIDATOR.evolve(schema=each).is_valid(value)
    )
    schema = next(fitting) if isinstance(value, (dict, list)) else {}
    if "properties" in schema:
        variants = [
            v for v in schema.get("anyOf", []) if VALIDATOR.evolve(schema=v).is_valid(value)
        ]
        closed = [each for each in (*variants, schema) if "additionalProperties" in each]
        if "${" not in value.get("op", ""):
            yield path, schema, frozenset(closed[0]["properties"])
        for key, item in value.items():
            yield from tables(item, schema["properties"][key], (*path, key))
    elif inner := schema.get("items") or schema.get("additionalProperties"):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from tables(item, inner, (*path, key))


def table_at(scenario, path):
    for key in path:
        scenario = scenario[key]
    return scenario


def changed(scenario, path, key, value):
    """Returns a copy in which that key is set to the value, or removed if the value is None."""
    scenario = copy.deepcopy(scenario)
    table = table_at(scenario, path)
    table[key] = value
    if value is None:
        del table[key]
    return scenario


def find_examples():
    """Finds, for each kind of table and each key in use, the shortest scenario that has them."""
    for file, scenario in SCENARIOS.items():
        error = jsonschema.exceptions.best_match(VALIDATOR.iter_errors(scenario))
        assert not error, f"the schema refuses {file} at {error.json_path}: {error.message}"
    found = {}
    for file in sorted(FILES, key=lambda file: ("bench" in file.parts, file.stat().st_size)):
        for path, schema, keys in tables(SCENARIOS[file], SCHEMA):
            for key, value in table_at(SCENARIOS[file], path).items():
                if isinstance(value, str) and "${" in value:
                    continue  # To change it would leave a name of the matrix unused.
                found.setdefault((keys, key), (SCENARIOS[file], path, schema))
    return found


def dotted(*path):
    return ".".join(map(str, path))


EXAMPLES = find_examples()
TABLES = {keys: example for (keys, _), example in EXAMPLES.items()}


def test_the_file_is_current_and_of_draft_4():
    VALIDATOR.check_schema(SCHEMA)
    made = subprocess.check_output([os.environ["SHARDPROOF_BINARY"], "schema"])
    assert json.loads(made) == SCHEMA, "run: shardproof schema > schema/scenario.schema.json"


def test_the_kinds_of_table_are_found():
    assert len(TABLES) > 20


@pytest.mark.parametrize(
    "keys, scenario, path",
    [
        pytest.param(keys, scenario, path, id=dotted(*path))
        for keys, (scenario, path, _) in TABLES.items()
    ],
)
def test_a_table_has_the_parsers_keys(keys, scenario, path):
    altered = changed(scenario, path, STRANGE, 1)
    assert not VALIDATOR.is_valid(altered)
    error = parser_error(altered)
    assert "stands alone" in error or choices_in(error) == keys, error


def test_each_choice_has_the_parsers_words():
    compared = set()
    for (_, key), (scenario, path, schema) in EXAMPLES.items():
        kinds = alternatives(schema["properties"][key])
        words = {word for kind in kinds for word in kind.get("enum", []) if word is not True}
        if words and not VALIDATOR.is_valid(altered := changed(scenario, path, key, STRANGE)):
            if key == "op":  # Each operation has a table of its own.
                tables = alternatives(SCHEMA["definitions"]["step"])
                words = {
                    word
                    for table in tables
                    for kind in alternatives(table["properties"]["op"])
                    for word in kind.get("enum", [])
                }
            assert words == choices_in(parser_error(altered)), key
            compared.add(key)
    assert {"op", "error", "action", "memory", "verdict"} <= compared


@pytest.mark.parametrize("value", [None, True, 1.5, STRANGE, []], ids=repr)
@pytest.mark.parametrize(
    "scenario, path, key",
    [
        pytest.param(scenario, path, key, id=dotted(*path, key))
        for (_, key), (scenario, path, _) in EXAMPLES.items()
    ],
)
def test_both_refuse_a_missing_key_or_a_value_of_another_type(scenario, path, key, value):
    altered = changed(scenario, path, key, value)
    error, is_valid = parser_error(altered), VALIDATOR.is_valid(altered)
    assert error or is_valid, "only the schema refuses it"
    if re.search(f'needs the key "{key}"|"{key}" must be an? \\w+, ', error):
        assert not is_valid, f"only the parser refuses it: {error}"
