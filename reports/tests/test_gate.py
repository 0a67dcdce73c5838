"""shardproof compare."""

import json
import random
import re
import sys

import pytest
import scipy.stats
from markdown_it import MarkdownIt

from sample_runs import HOSTILE, MIB, bench, case, measurement, run
from shardproof.reports import significance


def judge(cli, status, pattern, new, *options, base=None):
    return cli.expect(status, pattern, "compare", base or bench(), new, *options)


def test_a_rerun_passes(cli):
    judge(cli, 0, "no regression in 1 benchmark", bench())


def test_only_the_slower_step_is_named(cli):
    base = bench(measurement("save"), measurement("load"))
    new = bench(measurement("save"), measurement("load", time=1.3))
    output = judge(cli, 1, r"load .* \+\d\d% .* SLOWER", new, base=base)
    assert re.search("save .* same", output), output


def test_steps_that_share_a_name_are_each_judged(cli):
    base = bench(measurement(), measurement())
    judge(cli, 1, r"save \(2\) .* SLOWER", bench(measurement(), measurement(time=2)), base=base)


def test_the_last_line_says_what_was_not_judged(cli):
    few = bench(measurement(samples=1))
    base = run(case("a/x"), case("a/y"))
    for new, before, cause in (
        (few, few, "not everything is comparable"),
        (bench(cpu="Other"), None, "not everything is comparable"),
        (run(case("a/x"), case("a/y", "skip")), base, r"\(1 skipped\), but 1 case no longer"),
        (run(case("a/x")), base, "1 case no longer checked"),
    ):
        assert "Passed" not in judge(cli, 0, f"Inconclusive: .*{cause}", new, base=before)


@pytest.mark.parametrize("count, samples", [(18, 5), (500, 5), (18, 1)])
def test_a_large_slowdown_fails_however_many_benchmarks_there_are(cli, count, samples):
    def steps(count, samples, slowed):
        times = [slowed, *[1] * (count - 1)]
        return bench(*(measurement(str(i), t, samples=samples) for i, t in enumerate(times)))

    base = steps(count, samples, 1)
    judge(cli, 1, "FAILED: 1 regression$", steps(count, samples, 2.5), base=base)
    judge(cli, 0, "Inconclusive: .*may be slower", steps(count, samples, 1.5), base=base)


def test_a_slower_machine_is_no_regression(cli):
    judge(cli, 0, "same", bench(measurement(time=2, floor=2)))


def test_a_faster_floor_alone_is_no_regression(cli):
    judge(cli, 0, "no regression", bench(measurement(floor=0.5)))


def test_a_slower_machine_hides_none(cli):
    judge(cli, 1, "SLOWER", bench(measurement(time=2.6, floor=2)))


def test_the_other_floors_show_a_drift_that_a_steps_own_floor_misses(cli):
    def steps(load, others):
        rest = [measurement(name, time=others, floor=others) for name in ("send", "save")]
        return bench(measurement("load", time=load), *rest)

    judge(cli, 0, "no regression", steps(1.2, 1.2), base=steps(1, 1))
    judge(cli, 1, r"load .* SLOWER(?s:.*)1 regression", steps(1.13, 0.85), base=steps(1, 1))


def test_another_steps_floor_neither_hides_a_slowdown_nor_makes_one(cli):
    def steps(send, disk):
        return bench(measurement("send", time=send), measurement(time=disk, floor=disk))

    judge(cli, 1, r"send .* SLOWER(?s:.*)1 regression", steps(1.35, 5), base=steps(1, 1))
    for disk in (5, 0.2):
        judge(cli, 0, "no regression", steps(1, disk), base=steps(1, 1))


def test_a_median_that_jumps_between_two_modes_is_no_slowdown(cli):
    def modes(fast, slow, shift):
        seconds = [0.10 + shift] * fast + [0.15 + shift] * slow
        return bench(measurement(seconds=seconds, floor=None))

    judge(cli, 0, "same", modes(14, 16, 0.001), base=modes(16, 14, 0))


def test_one_stalled_floor_hides_no_slowdown(cli):
    stalled = measurement(time=1.3, floor_samples=[0.05] * 4 + [5])
    judge(cli, 1, "SLOWER", bench(stalled))


def test_a_step_without_a_floor_is_judged_by_its_time(cli):
    base = bench(measurement(floor=None))
    judge(cli, 1, "SLOWER", bench(measurement(time=1.3, floor=None)), base=base)


def test_the_tolerance(cli):
    new = bench(measurement(time=1.09))
    judge(cli, 0, "same", new)
    judge(cli, 1, "SLOWER", new, "--time-tolerance", "3")
    judge(cli, 2, "not a percentage", new, "--time-tolerance", "nan")


def test_a_gain_passes(cli):
    judge(cli, 0, "faster", bench(measurement(time=0.5)))


def test_noise_is_no_proof(cli):
    noisy = [0.05, 0.06, 0.07, 0.08, 0.14, 0.15, 0.2, 0.3, 0.4]
    judge(cli, 0, "unsure", bench(measurement(seconds=noisy)))


def test_a_change_must_be_proven_larger_than_a_reruns(cli):
    def spread(time):
        return bench(measurement(seconds=[time * 0.1 * 1.02**n for n in range(30)], floor=None))

    for status, verdict, time in ((0, "unsure", 1.16), (1, "SLOWER", 1.3)):
        judge(cli, status, verdict, spread(time), base=spread(1))
    for verdict, time in (("unsure", 1.16), ("faster", 1.3)):
        judge(cli, 0, verdict, spread(1), base=spread(time))


def test_too_few_samples_are_called_so(cli):
    base, new = bench(measurement(samples=2)), bench(measurement(time=1.5, samples=2))
    judge(cli, 0, "too few samples.*--repetitions 4", new, base=base)


def test_the_other_subject_is_not_judged(cli):
    def against(time):
        both = [measurement(), measurement(subject="pytorch", time=time)]
        return run(case(measurements=both, against={"subject": "pytorch", "verdict": "pass"}))

    judge(cli, 0, "no regression in 1 benchmark", against(5), base=against(1))


def test_memory(cli):
    judge(cli, 0, "same", bench(measurement(extra_host_bytes=108 * MIB)))
    judge(cli, 1, "host peak rose", bench(measurement(extra_host_bytes=130 * MIB)))
    judge(cli, 1, "GPU peak rose", bench(measurement(extra_device_bytes=64 * MIB)))


def test_a_peak_that_was_not_measured_is_not_taken_for_zero(cli):
    unknown = bench(measurement(extra_host_bytes=None, extra_host_bytes_by_rank=[]))
    cli.expect(0, "not measured", "compare", unknown, bench())
    cli.report(unknown)
    assert "host memory" not in (cli.site / "performance.html").read_text("utf-8")


def test_unlike_runs_are_not_comparable(cli):
    for difference in ({"cpu": "Other"}, {"cores": 64}, {"backend": "nccl"}):
        judge(cli, 0, "not comparable: .* was", bench(measurement(time=9), **difference))
    for difference in ({"bytes": 5}, {"ranks": 4}, {"cache": "cold"}, {"name": "other"}):
        judge(cli, 0, "not comparable", bench(measurement(time=9, **difference)))


def test_a_history_gives_its_latest_like_run(cli):
    first, second = bench(measurement(time=2)), bench(commit="second")
    elsewhere, new = bench(measurement(time=2), cpu="Other"), bench(measurement(time=2))
    cli.report(new, elsewhere, second, first)
    judge(cli, 1, "base: reference, second", new, base=cli.history)
    judge(cli, 0, "no earlier run", first, base=cli.history)


def test_only_a_new_failure_counts(cli):
    base = run(case("a/old", "wrong"), case("a/good"))
    cli.expect(0, "failing, as before: a/old", "compare", base, base)
    for new in (case("a/good", "hang"), case("a/good", "fixed"), case("a/added", "crash")):
        cli.expect(1, "(?s)rerun: .*1 new failure", "compare", base, run(new, cpu="Other"))


def test_a_skip_counts_only_under_no_skips(cli):
    base, cases = run(case(), case("a/b")), (case(verdict="skip"), case("a/b"))
    cli.expect(0, "now skipped", "compare", base, run(*cases))
    cli.expect(1, "1 new failure", "compare", base, run(*cases, no_skips=True))


@pytest.mark.parametrize("new", [run(), run(case(verdict="skip"))])
def test_a_run_that_checked_nothing_fails(cli, new):
    cli.expect(1, "checked nothing", "compare", run(case()), new)


def test_of_two_cases_with_one_name_neither_hides_the_other(cli):
    def both(fsdp, tp):
        verdicts = {"fsdp": fsdp, "tp": tp}.items()
        return run(*(case("cases/save", v, file=f"{top}/cases/save.toml") for top, v in verdicts))

    base, new = both("wrong", "pass"), both("wrong", "wrong")
    cli.expect(1, "(?s)WRONG  tp/cases/save.*1 new failure", "compare", base, new)


def test_a_run_whose_time_cannot_be_ordered_is_refused(cli):
    cli.expect(2, "started.*ISO 8601", "compare", bench(), bench(started="yesterday"))


def test_a_run_that_ended_early_does_not_pass(cli):
    cli.expect(1, "ended early: no disk", "compare", bench(), {**run(), "aborted": "no disk"})


def test_users_text_stays_text_in_markdown(cli):
    name, summary = f"a/{HOSTILE}", cli.folder / "summary.md"
    failure = case("b/" + HOSTILE, "wrong", message=f"```\n# {HOSTILE}\x1b[2J")
    base = run(case(name, measurements=[measurement(HOSTILE)]))
    new = run(case(name, measurements=[measurement(HOSTILE, time=2)]), failure, commit=HOSTILE)
    output = cli.expect(1, "SLOWER", "compare", base, new, "--markdown", summary)
    assert "\x1b" not in output

    blocks = MarkdownIt().enable("table").parse(summary.read_text(encoding="utf-8"))
    spans = [span for block in blocks for span in block.children or []]
    code = [span.content for span in spans if span.type == "code_inline"]
    assert {name, HOSTILE, "b/" + HOSTILE} <= set(code)
    assert [s for s in spans if s.type != "code_inline" and "@all" in s.content] == []
    assert sum(block.type == "heading_open" for block in blocks) == 1


def test_the_figures_for_github_action_benchmark(cli):
    file = cli.folder / "new folder/action.json"
    new = bench(measurement(HOSTILE, seconds=[0.2, 0.3, 0.4], floor_samples=[0.1] * 3))
    cli.expect(0, "", "compare", bench(), new, "--action-json", file)
    time, memory = json.loads(file.read_bytes())
    assert (time["name"], time["unit"]) == (f"quick/mixed {HOSTILE}", "x floor")
    assert time["value"] == pytest.approx(3, abs=5e-8)
    assert (memory["value"], memory["unit"]) == (100, "MiB")


def test_an_input_is_never_overwritten(cli):
    base = cli.save(bench())
    cli.expect(2, "named twice", "compare", base, bench(), "--markdown", base)
    assert json.loads(base.read_bytes())["format"] == 1


@pytest.mark.parametrize("option", ["--markdown", "--action-json"])
def test_only_an_earlier_output_of_its_kind_is_replaced(cli, option):
    for text in ('description = "A scenario."', '[\n {\n  "name": "mine"\n }\n]'):
        other = cli.save(text.encode())
        cli.expect(2, "would be lost", "compare", bench(), bench(), option, other)
        assert other.read_text() == text
    own = cli.save(b"")
    for new in (bench(), run(case()), bench()):
        cli.expect(0, "", "compare", bench(), new, option, own)


def test_only_report_needs_packages(cli):
    bare = cli.folder / "python"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    choice = {"SHARDPROOF_REPORTS_PYTHON": str(bare)}
    cli.expect(0, "Passed", "compare", bench(), bench(), **choice)
    cli.expect(3, "package jinja2.*pip install", "report", bench(), "--out", "o", **choice)
    bare.unlink()
    cli.expect(3, "needs Python", "compare", bench(), bench(), **choice)


def test_the_u_test_agrees_with_scipy():
    noise = random.Random(0)
    for m, n in ((1, 1), (3, 8), (9, 4), (15, 15), (50, 50), (70, 60)):
        lower, upper = (
            [noise.random() for _ in range(m)],
            [noise.random() + 0.1 for _ in range(n)],
        )
        method = "exact" if m <= 50 else "asymptotic"
        wanted = scipy.stats.mannwhitneyu(upper, lower, alternative="greater", method=method)
        assert significance.p_above(lower, upper) == pytest.approx(wanted.pvalue, abs=5e-8)


def test_holm():
    for found, wanted in zip(significance.holm([0.04, 0.01, 0.03]), [0.06, 0.03, 0.06]):
        assert found == pytest.approx(wanted, abs=5e-8)
