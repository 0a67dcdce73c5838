import sys
from pathlib import Path

from shardproof.testing import Runner, resume


def test_the_learning_rate_is_restored(shardproof_runner: Runner) -> None:
    shardproof_runner.run(filters=["core/learning_rate"]).assert_passed()


def test_training_resumes() -> None:
    result = resume([sys.executable, "train.py", "{out}"], cwd=Path(__file__).parent)
    assert result.verdicts == {"resume/clean": "pass", "resume/kill": "pass"}, str(result)
