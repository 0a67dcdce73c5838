"""The judge shares no code with what it judges."""

import re
import subprocess
import unittest

from driver import BINARY, ROOT

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def includes(folder):
    for path in folder.rglob("*"):
        if path.suffix in (".h", ".cpp"):
            for name in INCLUDE.findall(path.read_text(encoding="utf-8")):
                yield path, name


def is_file_of(name, *folders):
    return ".." in name or any((ROOT / folder / name).is_file() for folder in folders)


class Independence(unittest.TestCase):
    def test_only_the_rank_library_includes_the_reference(self):
        found = {
            path.relative_to(ROOT / "harness").parent.parts[:2]
            for path, name in includes(ROOT / "harness")
            if is_file_of(name, "impl", "impl/include") or re.match("(ATen|c10|torch)/", name)
        }
        self.assertEqual(found, {("ranks", "cpp")})

    def test_the_reference_includes_nothing_of_the_harness(self):
        found = [path for path, name in includes(ROOT / "impl") if is_file_of(name, "harness")]
        self.assertEqual(found, [])

    def test_the_binary_links_neither_the_reference_nor_libtorch(self):
        def output(*command):
            return subprocess.check_output([*command, BINARY], encoding="utf-8")

        self.assertNotRegex(output("ldd"), r"libtorch|libc10")
        symbols = output("nm", "--demangle")
        self.assertIn("harness::World::advance", symbols)
        self.assertNotIn("shardproof::", symbols)
