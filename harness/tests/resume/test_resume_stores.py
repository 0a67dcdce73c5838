"""Sound ways of storing checkpoints pass, and each faulty one is reported with its cause."""

import pytest

from resuming import command, message, resume, verdicts

ALL_PASS = {"clean": "pass", "kill": "pass", "power_cut": "pass"}


@pytest.mark.parametrize(
    "arguments",
    [
        "Atomic",
        "Atomic log=1",
        "Atomic every=1 steps=6",
        "Atomic steps=9",
        "SyncsEverything",
        "OpensSynchronous",
        "Mapped",
        "Folders steps=16",
        "Files steps=13 log=1",
        "ByTime steps=13",
        "FallsBack steps=13",
        "Linked",
        "HardLinked",
        "Marked ranks=3",
        "Background",
        "Background ranks=2 log=1",
        "Text",
        "Text steps_seen=0 log=1",
        "Atomic steps_seen=0",
        "Folders steps_seen=0",
        "FallsBack steps_seen=0",
    ],
)
def test_a_sound_store_passes(cli, arguments):
    run = resume(cli, command("stores", *arguments.split()), "--power-cut")
    assert (run.status, verdicts(run)) == (0, ALL_PASS), run.output


@pytest.mark.parametrize(
    ("arguments", "case", "verdict", "words"),
    [
        ("InPlace", "kill", "error", ["truncate latest.pkl", "EOFError", "latest.pkl is empty"]),
        ("InPlace steps_seen=0", "kill", "error", ["EOFError"]),
        ("StartsOver", "kill", "wrong", ["work is lost", "the beginning", "step 3"]),
        ("StartsOver steps_seen=0", "kill", "wrong", ["work is lost"]),
        ("Crashes", "kill", "crash", ["Segmentation fault"]),
        ("DeletesFirst", "kill", "wrong", ["work is lost", "remove latest.pkl"]),
        ("Staged", "kill", "error", ["latest.pkl is empty"]),
        ("MappedInPlace", "kill", "error", ["latest.pkl"]),
        ("Appends", "kill", "wrong", ["latest.pkl"]),
        ("TripsOverLeftover", "kill", "error", ["FileExistsError", "resumed at step 3"]),
        (
            "FallsBackIfEmpty",
            "kill",
            "error",
            ["UnpicklingError", "step-3 is whole and was not used"],
        ),
        ("FallsBackTooFar", "kill", "wrong", ["work is lost", "from step 3, although step 6"]),
        ("LinkedFirst", "kill", "wrong", ["step-6 is missing", "EOFError"]),
        ("NoBarrier ranks=2", "kill", "error", ["step-6-1 is missing", "already written latest"]),
        ("PerRank ranks=2", "kill", "wrong", ["model/w", "its value after step"]),
        ("Alphabetical steps=13", "clean", "wrong", ["from step 9, although step-12"]),
        ("StaleMarker", "clean", "wrong", ["from step 3, although step-6-0"]),
        ("BackgroundWithoutCopy", "clean", "wrong", ["resumed at step 4"]),
        ("Never", "clean", "wrong", ["never resumes", "opens no file"]),
        ("Never steps_seen=0", "clean", "wrong", ["never resumes"]),
        ("TextWithoutMomentum", "clean", "wrong", ["optimizer/state/w/momentum"]),
        ("TextWithoutMomentum steps_seen=0", "clean", "wrong", ["state.json", "expected"]),
        ("Unsynced", "power_cut", "error", ["latest.pkl is empty", "fsync"]),
        ("UnsyncedFolder", "power_cut", "wrong", ["work is lost", "fsync"]),
    ],
)
def test_a_faulty_store_is_caught_in_the_first_case_that_shows_it(
    cli, arguments, case, verdict, words
):
    options = ["--power-cut"] if case == "power_cut" else []
    run = resume(cli, command("stores", *arguments.split()), *options)
    failures = [(name, each) for name, each in verdicts(run).items() if each != "pass"]
    assert (run.status, failures[:1]) == (1, [(case, verdict)]), run.output
    for word in words:
        assert word in message(run, case), run.output


def test_a_lock_that_is_left_behind_is_a_hang(cli):
    run = resume(cli, command("stores", "Locks"), "--timeout", 2)
    assert verdicts(run) == {"clean": "pass", "kill": "hang"}, run.output
    assert "create lock" in message(run, "kill")


def test_saves_that_repeat_cost_one_start_each(cli):
    def starts(steps):
        run = resume(cli, command("stores", "FallsBack", f"steps={steps}", "every=10"))
        assert run.status == 0, run.output
        return run.cases[1]["program"]["run"]

    assert starts(95) - starts(45) == 5


def test_the_timeline_accounts_for_every_moment(cli):
    program = resume(cli, command("stores", "InPlace", "megabytes=1")).cases[1]["program"]
    timeline = program["timeline"]
    assert sum(entry["moments"] for entry in timeline) == program["moments"]
    # Three saves, each of a truncation or creation, 17 writes with two moments, and a sync.
    assert program["moments"] == 3 * (1 + 17 * 2 + 1) + 1
    assert (
        sum(each["moments"] for each in timeline if each["verdict"] != "pass") == program["failed"]
    )
    assert (timeline[0]["call"], timeline[-1]["call"], timeline[-1]["resumed_at"]) == (
        "create",
        "end",
        9,
    )


def test_several_jobs_give_the_same_verdicts(cli):
    def timeline(*options):
        run = resume(cli, command("stores", "FallsBackIfEmpty"), *options)
        return [
            (each["verdict"], each["resumed_at"]) for each in run.cases[1]["program"]["timeline"]
        ]

    assert timeline("--jobs", 3) == timeline()
