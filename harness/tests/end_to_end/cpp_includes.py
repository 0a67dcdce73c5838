"""Finds what C++ files include, for the tests of which code may use which."""

import re

LIBTORCH = re.compile("(ATen|c10|torch)/")
_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def includes(folder):
    """Yields each C++ file under the folder with each name that it includes."""
    for path in folder.rglob("*"):
        if path.suffix in (".h", ".cpp"):
            for name in _INCLUDE.findall(path.read_text(encoding="utf-8")):
                yield path, name
