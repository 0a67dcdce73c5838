"""A build by pip that lacks a package gives the command that installs it."""

import re
import subprocess

from driver import ROOT

TABLE = (ROOT / "cmake/SystemPackages.cmake").read_text()


def command_after_configuring(cli, *options):
    command = ["cmake", "-S", ROOT, "-B", cli.folder / "build", "-DSKBUILD=2", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode != 0
    return re.search(r"(apt-get|dnf) install .*", done.stderr)[0]


def test_all_missing_libraries_are_named_at_once(cli):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "Zstd")]
    assert re.search(r"fmt-dev.* libzstd-dev", command_after_configuring(cli, *hidden))


def test_a_missing_compiler_is_named(cli, monkeypatch):
    monkeypatch.setenv("CXX", "/absent/c++")
    assert re.search(r"install (g|gcc-c)\+\+ ", command_after_configuring(cli))


def test_the_table_has_each_library_of_the_debian_list():
    listed = re.findall(
        r"(?m)^(?!libgtest|libgmock).*-dev$", (ROOT / "ci/env/debian.txt").read_text()
    )
    assert sorted(re.findall(r'(?m)^  "\w+ +(\S+)', TABLE)) == sorted(listed)
