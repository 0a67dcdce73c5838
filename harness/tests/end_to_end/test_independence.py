"""The judge shares no code with what it judges."""

import os
import re
import subprocess

from cpp_includes import LIBTORCH, includes
from driver import BINARY, ROOT


def is_file_of(name, *folders):
    return ".." in name or any((ROOT / folder / name).is_file() for folder in folders)


def output(*command):
    return subprocess.check_output(command, encoding="utf-8")


def test_only_the_ranks_their_doubles_and_the_checkpoint_tools_include_the_reference():
    found = {
        path.relative_to(ROOT / "harness").parent.parts[:2]
        for path, name in includes(ROOT / "harness")
        if is_file_of(name, "impl", "impl/include") or LIBTORCH.match(name)
    }
    assert found == {("ranks", "cpp"), ("checkpoint_tools",), ("tests", "doubles")}


def test_only_the_command_line_and_resume_use_the_checkpoint_tools():
    found = {
        (path.parent.name, name)
        for path, name in includes(ROOT / "harness")
        if name.startswith("checkpoint_tools/") and path.parent.name != "checkpoint_tools"
    }
    assert found == {
        ("cli", "checkpoint_tools/tools.h"),
        ("resume", "checkpoint_tools/folder_digests.h"),
    }


def test_the_reference_includes_nothing_of_the_harness():
    found = [path for path, name in includes(ROOT / "impl") if is_file_of(name, "harness")]
    assert found == []


def test_the_binary_does_not_link_libtorch():
    assert not re.search(r"libtorch|libc10", output("ldd", BINARY))


def test_the_judge_calls_nothing_of_the_reference():
    symbols = output("nm", "--demangle", os.environ["SHARDPROOF_JUDGE"])
    assert "harness::Model::advance" in symbols
    assert "shardproof::" not in symbols
