"""The schema and the parser agree. The parser's errors tell its keys and choices."""

import copy
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import jsonschema
import tomli
import tomli_w

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((ROOT / "schema/scenario.schema.json").read_bytes())
VALIDATOR = jsonschema.Draft4Validator(SCHEMA)
FILES = sorted([*ROOT.glob("scenarios/**/*.toml"), *ROOT.glob("examples/**/*.toml")])
SCENARIOS = {file: tomli.loads(file.read_text(encoding="utf-8")) for file in FILES}
STRANGE = "qqqqqqqqqq"


def complaint(scenario):
    """The parser's, or nothing."""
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
    """Each table of the language within a value: its path, its schema, and the keys it may have."""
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
    """A copy with that key set, or with None, removed."""
    scenario = copy.deepcopy(scenario)
    table = table_at(scenario, path)
    table[key] = value
    if value is None:
        del table[key]
    return scenario


def specimens():
    """For each kind of table and each key that it has anywhere, the shortest such scenario."""
    found = {}
    for file in sorted(FILES, key=lambda file: ("bench" in file.parts, file.stat().st_size)):
        for path, schema, keys in tables(SCENARIOS[file], SCHEMA):
            for key in table_at(SCENARIOS[file], path):
                found.setdefault((keys, key), (SCENARIOS[file], path, schema))
    return found


class Schema(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        for file, scenario in SCENARIOS.items():
            if error := jsonschema.exceptions.best_match(VALIDATOR.iter_errors(scenario)):
                raise AssertionError(
                    f"the schema refuses {file} at {error.json_path}: {error.message}"
                )
        cls.specimens = specimens()

    def test_the_file_is_current_and_of_draft_4(self):
        VALIDATOR.check_schema(SCHEMA)
        made = subprocess.check_output([sys.executable, ROOT / "schema/generate.py"])
        self.assertTrue(json.loads(made) == SCHEMA, "run schema/generate.py again")

    def test_each_table_has_the_parsers_keys(self):
        kinds = {keys: place for (keys, _), place in self.specimens.items()}
        self.assertGreater(len(kinds), 20)
        for keys, (scenario, path, _) in kinds.items():
            with self.subTest(path=path, keys=sorted(keys)):
                spoilt = changed(scenario, path, STRANGE, 1)
                self.assertFalse(VALIDATOR.is_valid(spoilt))
                said = complaint(spoilt)
                self.assertEqual(keys, {*keys} if "stands alone" in said else choices_in(said))

    def test_each_choice_has_the_parsers_words(self):
        compared = set()
        for (_, key), (scenario, path, schema) in self.specimens.items():
            kinds = alternatives(schema["properties"][key])
            words = {word for kind in kinds for word in kind.get("enum", []) if word is not True}
            if words and not VALIDATOR.is_valid(spoilt := changed(scenario, path, key, STRANGE)):
                self.assertEqual(words, choices_in(complaint(spoilt)), key)
                compared.add(key)
        self.assertLessEqual({"op", "error", "action", "memory", "verdict"}, compared)

    def test_both_refuse_a_missing_key_or_a_value_of_another_type(self):
        for (_, key), (scenario, path, _) in self.specimens.items():
            for value in (None, True, 1.5, STRANGE, []):
                spoilt = changed(scenario, path, key, value)
                said, is_valid = complaint(spoilt), VALIDATOR.is_valid(spoilt)
                with self.subTest(path=path, key=key, value=value, parser=said):
                    self.assertTrue(said or is_valid, "only the schema refuses it")
                    if re.search(f'needs the key "{key}"|"{key}" must be an? \\w+, ', said):
                        self.assertFalse(is_valid, "only the parser refuses it")
