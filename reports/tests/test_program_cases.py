"""The cases of `shardproof resume` and of [program] scenarios in the gate and in the history."""

import pytest

from sample_runs import HOSTILE, bench, case, measurement, moment, program_case, resume, run


def killed(*verdicts, **options):
    return resume(program_case(*map(moment, verdicts)), **options)


def test_a_new_failure_comes_with_its_count_and_command(cli):
    base, new = killed("pass", "pass", command=HOSTILE), killed("pass", "error", command=HOSTILE)
    cli.expect(0, "Passed", "compare", base, base)
    summary = cli.folder / "summary.md"
    heading = r"ERROR  resume/kill \(1 of 2 moments failed\)"
    output = cli.expect(1, heading, "compare", base, new, "--markdown", summary)
    assert f"new: program, {HOSTILE}" in output
    text = summary.read_text(encoding="utf-8")
    assert "**error** ` resume/kill ` (1 of 2 moments failed)" in text
    assert f"- new: `` program, {HOSTILE}" in text


@pytest.mark.parametrize("other", [{"command": "python other.py"}, {"again": "python t.py -r"}])
def test_another_commands_failure_excuses_none(cli, other):
    cli.expect(0, "failing, as before", "compare", *[killed("error", **other)] * 2)
    cli.expect(1, "1 new failure", "compare", killed("error"), killed("error", **other))
    output = cli.expect(0, "Inconclusive", "compare", killed("pass"), killed("pass", **other))
    assert "the command was python train.py {out}, now python" in output


def test_an_old_fault_hides_no_new_one_in_the_same_case(cli):
    base = killed("error", "pass", "pass")
    note = "resume/kill failed before, but not as wrong"
    assert "as before" not in cli.expect(1, note, "compare", base, killed("error", "pass", "wrong"))
    wider = "(?s)1 of 3 .* before, and 2 of 3 .*Inconclusive: .*1 case failing at more moments"
    cli.expect(0, wider, "compare", base, killed("error", "error", "pass"))
    cli.expect(0, "Passed", "compare", killed("error", "wrong", "pass"), base)


def test_the_history_keeps_the_verdict_and_not_the_timeline(cli):
    def mixed(*timeline):
        return run(program_case(*timeline, file="a/b.toml"), case(measurements=[measurement()]))

    cli.report(mixed(moment("error"), *[moment("hang")] * 2000), killed("pass"))
    (recorded,) = cli.recorded()
    assert recorded["cases"][0]["verdict"] == "error"
    assert cli.history.stat().st_size < 2000
    same = mixed(moment("error"), moment("hang"))
    cli.expect(0, "as before: resume/kill", "compare", cli.history, same)
    cli.expect(1, "not as wrong", "compare", cli.history, mixed(moment("wrong")))


def test_a_damaged_timeline_is_refused(cli):
    good = program_case(moment())
    for bad, cause in (
        (program_case(moment(), moment("fine"), verdict="wrong"), r"timeline\[1\].verdict should"),
        (program_case(moment(rank="first")), r"timeline\[0\].rank should be a number"),
        ({**good, "program": {**good["program"], "timeline": None}}, "timeline should be a list"),
        ({**good, "program": {**good["program"], "run": 2}}, "run should be at most"),
        (program_case(moment("wrong"), verdict="pass"), "verdict should be a failure"),
    ):
        cli.expect(2, cause, "compare", bench(), resume(bad))
