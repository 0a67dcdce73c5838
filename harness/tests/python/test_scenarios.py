"""Runs each folder of bundled scenarios on PyTorch."""

import pytest

from driver import ROOT, SCENARIOS

FOLDERS = sorted(path.name for path in SCENARIOS.iterdir() if path.is_dir())


@pytest.mark.parametrize("topic", [name for name in FOLDERS if name not in ("bench", "gpu")])
def test_every_failure_is_known_and_every_skip_explained(cli, topic):
    run = cli.run_python("pytorch", SCENARIOS / topic)
    assert run.status == (77 if topic == "reshard" else 0), run.output  # PyTorch has no reshard.
    manual = (ROOT / "docs/pytorch.md").read_text(encoding="utf-8")
    for case in run.cases:
        if case["verdict"] == "skip":
            reason = case["message"].split(": ")[0]
            assert f"`{reason}`" in manual, f"docs/pytorch.md lacks `{reason}`"
