"""The resume page and its timelines, in a browser."""

from selenium.webdriver import ActionChains, Keys

from sample_runs import HOSTILE, case, moment, program_case, resume, run

SAVE = (
    moment(call="mkdir", path="step-3", run=True),
    moment("error", "create", "step-3/b.pt", rank=1, run=True),
    moment("error", "write", "step-3/b.pt", rank=1, byte=4096),
    moment(call="fsync", path="", step=6, resumed_at=3),
    moment("wrong", "end", "", step=6, resumed_at=3),
)


def marks(browser):
    """Returns each mark's lane, column, letter and whether it is filled, in the order of time."""
    found = browser.script("""return [...document.querySelectorAll('.lanes .mark')].map(mark => [
        mark.style.gridColumnStart - 2, mark.style.gridRowStart - 3, mark.textContent,
        getComputedStyle(mark).backgroundColor != 'rgb(255, 255, 255)'])""")
    return [(lane, column, letter, filled) for column, lane, letter, filled in sorted(found)]


def test_a_timeline_has_lanes_steps_and_named_stretches(cli, browser):
    cli.report(resume(program_case(*SAVE, output="Traceback")))
    browser.open("index")
    assert "3 of 5 moments failed" in browser.texts("#failures li")[0]
    browser.find("#failures li a")[0].click()
    assert "2 run, 3 inferred" in browser.texts(".program-case:target h3")[0]
    assert {"rank 0", "rank 1"} < set(browser.texts(".row-label"))
    assert marks(browser) == [
        (0, 0, "", True),
        (1, 1, "E", True),
        (1, 2, "E", False),
        (0, 3, "", False),
        (0, 4, "W", False),
        (1, 4, "W", False),
    ]
    assert browser.texts(".span") == ["3", "6", "0", "\N{EN DASH}", "3"]
    assert browser.texts(".band") == ["#1 error", "#2 wrong"]
    assert browser.texts(".stretches code") == [
        "rank 1, before create step-3/b.pt",
        "rank 1, 4,096 bytes into write step-3/b.pt",
        "at the end of the run",
    ]
    assert ["inferred" in text for text in browser.texts(".stretches li")] == [False, True]
    browser.find(".output summary")[0].click()
    assert browser.texts(".output pre") == ["Traceback"]


def test_details_come_by_pointer_by_keyboard_and_in_a_table(cli, browser):
    cli.report(resume(program_case(*SAVE)))
    browser.open("resume")
    ActionChains(browser.driver, duration=0).move_to_element(browser.find(".column")[3]).perform()
    assert browser.texts(".readout") == [
        "pass (inferred): rank 0, before fsync {out}, after step 6, resumed at step 3"
    ]
    browser.find(".lanes")[0].send_keys(Keys.HOME, Keys.RIGHT)
    assert browser.texts(".readout") == [
        "error (run): rank 1, before create step-3/b.pt, after step 3"
    ]
    browser.find(".moments summary")[0].click()
    browser.find(".moments [value=failing]")[0].click()
    assert browser.texts(".moments tbody tr") == [
        "2 error run 3 1 create step-3/b.pt 1",
        "3 error inferred 3 1 write step-3/b.pt 4,096 1",
        "5 wrong inferred 6 end 3 1",
    ]


def test_one_failure_among_20000_entries_is_seen_and_reached(cli, browser):
    timeline = [moment(path=f"file{n}", rank=n % 100, step=n // 100) for n in range(20_000)]
    timeline[12_345]["verdict"] = "hang"
    cli.report(resume(program_case(*timeline)))
    for width in (1280, 360):
        browser.open("resume", width)
        assert browser.script("return document.querySelectorAll('*').length") < 3000
        assert browser.script("return document.documentElement.scrollWidth") <= width
        assert browser.texts(".lanes .failing") == ["H"]
    for _ in range(3):
        browser.find(".lanes")[0].send_keys(Keys.ENTER)
    assert browser.texts(".readout") == [
        "hang (inferred): rank 45, before write file12345, after step 123, resumed at step 0"
    ]
    browser.find("[data-stretch]")[0].click()
    assert len(browser.find(".column")) == 3
    browser.find(".zoom-out")[0].click()
    assert browser.texts(".zoom-out") == []
    browser.find(".moments summary")[0].click()
    browser.find(".moments .next")[0].click()
    assert browser.texts(".moments .place") == ["101 to 200 of the 20,000 in view"]
    assert browser.texts(".moments tbody tr:first-child td")[6] == "file100"


def test_one_commands_pass_hides_no_failure_of_another(cli, browser):
    def killed(verdict, **options):
        return resume(program_case(moment(verdict)), **options)

    cli.report(
        killed("error", command="a"),
        killed("error", command="b"),
        killed("pass", command="b", again="c --resume"),
        killed("pass", command="a"),
    )
    browser.open("resume")
    assert browser.texts("h2") == ["b", "a", "b, resumed with c --resume"]
    assert browser.texts("h3 .badge") == ["error", "pass", "pass"]


def test_a_programs_cases_do_not_count_for_the_runs_subject(cli, browser):
    scenario = {"file": "mine/train.toml", "description": "My job."}
    known = {"verdict": "known", "known_failure": {"reason": "It saves in place."}}
    cases = [
        case("core/save"),
        program_case(moment(), name="mine/train[n=1]/clean", **scenario),
        program_case(moment("error"), name="mine/train[n=1]/kill", **scenario, **known),
        case("mine/train[n=2]", "error", subject="program", **scenario),
    ]
    cli.report(run(*cases))
    browser.open("conformance")
    assert browser.texts("a.badge") == ["pass"]
    browser.open("resume")
    assert browser.texts("h2") == ["mine/train[n=2]", "mine/train[n=1]"]
    assert browser.texts("h3 .badge") == ["error", "pass", "known bug"]
    assert "It saves in place." in browser.texts(".program-case")[2]
    browser.open("index")
    assert browser.texts("#failures li a") == ["mine/train[n=2]"]


def test_users_text_stays_text_and_fits_a_phone(cli, browser):
    entry = moment("wrong", HOSTILE, HOSTILE + "x" * 300)
    cli.report(resume(program_case(entry, output=HOSTILE, message=HOSTILE), command=HOSTILE))
    for page in ("index", "resume"):
        browser.open(page, width=360)
        for summary in browser.find("summary"):
            summary.click()
        if page == "resume":
            browser.find(".lanes")[0].send_keys(Keys.HOME)
            for part in ("h2", ".readout", ".call", ".stretches", ".moments tbody", ".output"):
                assert HOSTILE in browser.texts(part)[0]
        assert HOSTILE in browser.texts("main section")[0]
        assert browser.driver.title != "ran"
        assert browser.find("img, main script") == []
        assert browser.script("return document.documentElement.scrollWidth") <= 360
