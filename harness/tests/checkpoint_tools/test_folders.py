"""Whole folders: DeepSpeed's, side files, links, and files that are not what they are named."""

import json
import os
import pickle
import shutil

import pytest
from tool_runs import expect, halve, listing

from driver import ROOT

DEEPSPEED = ROOT / "impl/tests/data/deepspeed"
RANK_FILES = sorted(str(path.relative_to(DEEPSPEED)) for path in DEEPSPEED.rglob("*.pt"))


def copy(cli, stage="zero2", name="copy"):
    return shutil.copytree(DEEPSPEED / stage, cli.folder / name)


def test_deepspeed_checkpoints_are_read(cli):
    assert len(RANK_FILES) == 7
    expect(cli, 0, [*RANK_FILES, "intact: "], "verify", DEEPSPEED)
    expect(cli, 0, "equal: ", "diff", DEEPSPEED / "zero3", copy(cli, "zero3"))
    found = listing(cli, DEEPSPEED / "zero2")
    assert (found["layout"], found["items"]) == ("folder", {})
    model = found["others"]["global_step1/mp_rank_00_model_states.pt"]
    assert model["items"]["module.weight"]["shape"] == [2, 4]


@pytest.mark.parametrize("name", RANK_FILES)
def test_any_ranks_file_that_is_cut_or_lost_is_named(cli, name):
    file = copy(cli, ".") / name
    halve(file)
    expect(cli, 1, f"DAMAGED  {file}: ", "verify", cli.folder / "copy")
    file.unlink()
    expect(cli, 1, f"DAMAGED  {file}: the file is missing", "verify", cli.folder / "copy")
    expect(cli, 1, "only in", "diff", DEEPSPEED, cli.folder / "copy")


def test_losing_every_zero_file_is_found(cli):
    for file in copy(cli).rglob("*optim_states.pt"):
        file.unlink()
    expect(cli, 1, "all ranks' ZeRO files", "verify", cli.folder / "copy")


def test_a_tag_must_name_a_checkpoint(cli):
    folder = copy(cli)
    cli.write("global_step2", "copy/latest")
    expect(cli, 1, "names the checkpoint global_step2, which is missing", "verify", folder)
    (folder / "global_step2").mkdir()
    expect(cli, 1, "global_step2: the folder holds no checkpoint", "verify", folder)
    expect(cli, 1, "latest  names global_step1 against", "diff", DEEPSPEED / "zero2", folder)
    (folder / "global_step2").rmdir()
    cli.write("", "copy/latest")
    expect(cli, 1, "latest: it is empty", "verify", folder)
    cli.write("1\n", "copy/latest")
    expect(cli, 0, "intact: ", "verify", folder)


def test_every_other_file_is_named_and_limits_the_verdict(cli):
    folder = copy(cli)
    names = ["README.md", "train.bin", "._model.safetensors", "logs/events.out", "data.pkl"]
    for name in names:
        cli.write("text", f"copy/{name}")
    cli.write("x", "copy/.git/config.json")
    os.mkfifo(folder / "pipe.pt")
    named = [f"NOT JUDGED  {name}: " for name in [*names, ".git/", "pipe.pt"]]
    expect(cli, 0, [*named, "intact in what was read: ", "7 paths were not"], "verify", folder)
    expect(cli, 0, [*named, "equal in what was read: "], "diff", DEEPSPEED / "zero2", folder)
    assert set(listing(cli, folder)["not_judged"]) == {*names, ".git/", "pipe.pt"}


@pytest.mark.parametrize(
    "name", ["a.pt", "a.PTH", "a.ckpt", "a.safetensors", "optimizer.bin", "a.json", "a.pkl"]
)
def test_a_placeholder_is_damage(cli, name):
    folder = copy(cli)
    cli.write("", f"copy/{name}")
    expect(cli, 1, f"{name}: the file is empty", "verify", folder)
    cli.write("version https://example.invalid/spec/v1\n", f"copy/{name}")
    expect(cli, 1, f"{name}: it is a Git LFS pointer", "verify", folder)
    (folder / name).unlink()
    (folder / name).symlink_to(name)
    expect(cli, int(name != "a.pkl"), f"{name}: it is a broken link", "verify", folder)


def test_links_are_followed_once(cli):
    folder = copy(cli)
    (folder / "global_step1/up").symlink_to("..")
    (folder / "above").symlink_to("..")
    (folder / "best").symlink_to("global_step1")
    (folder / "elsewhere").symlink_to(DEEPSPEED / "zero3")
    output = expect(cli, 0, "NOT JUDGED  above/: it leads back", "verify", folder)
    assert output.count("read  ") == 7


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any file")
def test_a_file_that_cannot_be_opened_is_not_passed(cli):
    folder = copy(cli)
    cli.write("x", "copy/notes.txt").chmod(0)
    expect(cli, 0, "notes.txt: Permission denied", "verify", folder)
    next(folder.rglob("*.pt")).chmod(0)
    expect(cli, 3, ".pt: Permission denied", "verify", folder)


def test_json_is_read_as_python_reads_it(cli):
    value = {"loss": [float("nan"), float("-inf"), 1e-5], "\ud800é😀": 10**30, "empty": {}}
    first, second = copy(cli, name="first"), copy(cli, name="second")
    cli.write(json.dumps(value), "first/state.json")
    text = json.dumps(value, indent=2, sort_keys=True).replace("1e-05", "0.00001")
    cli.write(text.replace("\\u00e9\\ud83d\\ude00", "é😀"), "second/state.json")
    expect(cli, 0, "well formed: ", "verify", first)
    expect(cli, 0, "equal: ", "diff", first, second)
    cli.write(text.replace("NaN", "2.5"), "second/state.json")
    expect(cli, 1, "'loss.0' in state.json  NaN against 2.5", "diff", first, second)
    (second / "state.json").unlink()
    expect(cli, 1, f"DIFFERS  state.json  only in {first}", "diff", first, second)
    cli.write('{"step": 1}\n{"step": 2}\n', "first/log.json")
    expect(cli, 0, "2 JSON files", "verify", first)


@pytest.mark.parametrize(
    "text, message",
    [
        (b'{\n "a": [1, 2', "is cut short at line 2, column 12"),
        (b'{"a": 1,}', "line 1, column 9: expected a key"),
        (b'{\n"a": 1}\n{}', "expected the end of the file"),
        (b'{"a": "\xff"}', "expected UTF-8"),
        (b"\xef\xbb\xbf{}", "byte order mark"),
        (b"\0" * 9, "expected a value"),
        (b"[" * 100_000, "nested more than 200 deep"),
    ],
    ids=range(7),
)
def test_bad_json_says_where(cli, text, message):
    folder = copy(cli)
    cli.write(text, "copy/config.json")
    for command in (["verify"], ["inspect"], ["diff", folder]):
        expect(cli, 1, ["config.json: ", message], *command, folder)


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_plain_pickle_is_read(cli, protocol):
    first = cli.write(pickle.dumps({"seen": {1, 9}, "step": 3}, protocol), "a.pkl")
    second = cli.write(pickle.dumps({"seen": {9, 1}, "step": 4}, 4), "b.pkl")
    expect(cli, 1, ["'step'  3 against 4", "different: 1 of 2 keys"], "diff", first, second)
    halve(first)
    expect(cli, 1, "cut short", "verify", first)


def test_a_pickle_that_would_expand_without_end_is_refused(cli):
    value = {}
    for _ in range(100):
        value = {"a": value, "b": value}
    expect(cli, 1, "out of all proportion", "verify", cli.write(pickle.dumps(value), "a.pkl"))
