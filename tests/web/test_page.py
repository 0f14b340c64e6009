"""What the status page tells an operator, in a real browser."""

import re
import time
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from stream_nb.errors import RegistryOutageError
from stream_nb.service.health import Fault, FaultKind
from stream_nb.service.status import Rejection
from stream_nb.settings import PredictionOptions, ReadOptions, Schema
from stream_nb.state.offsets import KeyCounts
from stream_nb.web import serve
from tests.web.helpers import teach

MARKUP = '<img src=x onerror="document.title=1"></td><script>'
PREFIX = "support/tickets/europe/billing-and-payments/queue-"
WORDS = ("红烧肉", "food"), ("数据库", "IT")
CONTRASTS = Path(__file__).with_name("contrasts.js").read_text()


def many_classes(state, status):
    """Of 300 classes, each of the first 40 is taken for the next."""
    teach(state, status, *((chr(0x4E00 + n), f"{PREFIX}{n:03}") for n in range(300)))
    for some in range(100), range(100, 200), range(200, 300):  # a larger batch is only sampled
        teach(state, status, *((chr(0x4E00 + n + (n < 40)), f"{PREFIX}{n:03}") for n in some))


def test_markup_stays_text_and_nothing_comes_from_elsewhere(page, state, status, url):
    for _ in range(2):
        teach(state, status, ("红烧肉", MARKUP), ("数据库", "__proto__"))
    status.halted = MARKUP
    status.rejections.append(Rejection(time.time(), "labeled", 0, 1, MARKUP))
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(url)
    page.fill("#record", "红烧鱼")
    page.press("#record", "Enter")
    for panel in ("classes", "confusion", "rejections", "troubles", "answer"):
        expect(page.locator(f"#{panel}")).to_contain_text(MARKUP)
    expect(page.locator("#answer")).to_contain_text("Log odds")
    assert (page.locator("img").count(), page.title(), complaints) == (0, "Halted · stream-nb", [])
    assert all(request.startswith(url) for request in requests)


def test_the_worst_fault_comes_first_and_a_lag_that_is_not_known_is_not_zero(page, status, url):
    status.caught_up, status.lag = True, {"labeled": {0: 7}, "unlabeled": None}
    status.outages["scoring"] = Fault.of_outage("scoring", RegistryOutageError("no registry"))
    page.goto(url)
    expect(page.locator("#state")).to_have_text("No schema registry")
    expect(page.locator("#troubles")).to_contain_text("Nothing is lost")
    expect(page.locator("#lag .legend b")).to_have_text(["7", "unknown"])
    status.set_fault("labeled", Fault(FaultKind.ALL_REJECTED, "no label; try --label type"))
    expect(page.locator("#state")).to_have_text("All rejected")
    expect(page.locator("#troubles li").first).to_contain_text("try --label type")
    assert page.locator("#troubles").bounding_box()["y"] < page.locator("main").bounding_box()["y"]


def test_the_page_shows_keys_and_how_far_a_recount_has_got(page, state, status, url):
    state.restore(replace(state.snapshot(), keys=KeyCounts(1200, 30, 4)))
    status.caught_up, status.progress = False, 0.425
    page.goto(url)
    expect(page.locator("#troubles")).to_contain_text("42% of the topic read. A keyed model")
    expect(page.locator("#summary")).to_contain_text("Live keys1,200 30 updates · 4 erasures")


@pytest.mark.parametrize(
    "state", [(Schema(), ReadOptions(window="16d", event_time="at"))], indirect=True
)
def test_the_page_shows_a_window_and_warns_of_late_records(page, state, status, url):
    teach(state, status, {"text": "a", "label": "x", "at": "2020-03-20T12:00Z"})
    page.goto(url)
    span = "16d from 4 Mar 2020, 00:00:00 to 21 Mar 2020, 00:00:00"
    expect(page.locator("#summary")).to_contain_text(f"{span}Too late0")
    teach(state, status, *[{"text": "a", "label": "x", "at": "2020-03-01"}] * 3)
    expect(page.locator("#summary")).to_contain_text("Too late3")
    expect(page.locator("#troubles")).to_contain_text("Some records come too late")


def test_hundreds_of_classes_are_told_apart_found_and_counted(page, state, status, url):
    many_classes(state, status)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(url)
    names = page.locator("#classes .name")
    expect(names).to_have_count(300)
    assert sorted(names.all_inner_texts()) == [f"{PREFIX}{n:03}" for n in range(300)]
    is_whole = "(all) => all.every((each) => each.scrollWidth <= each.clientWidth)"
    assert page.locator("html, #classes, #confusion").evaluate_all(is_whole)
    confusion = page.locator("#confusion")
    expect(confusion).to_contain_text("last 300 tested: 260 right, 40 wrong, 0 with no answer")
    expect(confusion.locator("td.figure")).to_have_text(["1"] * 15)
    expect(confusion).to_contain_text("And 25 rarer mistakes")
    page.fill("#find", "QUEUE-039")
    expect(names).to_have_text([f"{PREFIX}039"])
    expect(page.locator("#class-count")).to_have_text("1 found of 300")
    expect(confusion.locator(".name")).to_have_text([f"{PREFIX}0{n}" for n in (38, 39, 39, 40)])


def test_the_matrix_holds_every_tested_record(page, state, status, url):
    teach(state, status, *WORDS)
    teach(state, status, ("红烧肉", "food"), ("数据库", "food"), ("one two", "food"))
    page.goto(url)
    rows = page.locator("#confusion tr")
    expect(rows.first.locator("th")).to_have_text([re.compile("label"), "IT", "food", "no answer"])
    expect(rows.last.locator("td")).to_have_text(["food", "1", "1", "1"])


def test_retractions_are_named_apart_from_what_the_classes_hold(page, state, status, url):
    teach(state, status, *WORDS * 2)
    page.goto(url)
    expect(page.locator("#summary")).to_contain_text("In the model4 in 2 classesScored")
    teach(state, status, {"text": "数据库", "label": "IT", "_weight": -1})
    expect(page.locator("#summary")).to_contain_text("In the model3 in 2 classesRecords learned5")
    expect(page.locator("#classes td:nth-child(3)")).to_have_text(["2", "1"])


def test_the_page_says_how_old_the_snapshot_is_and_why(page, status, url):
    status.saved_at, status.snapshot_note = status.clock() - 3 * 3600, "the recount is behind"
    status.set_fault("store", Fault(FaultKind.STORE_OUTAGE, "s3://models did not answer"))
    page.goto(url)
    expect(page.locator("#state")).to_have_text("No snapshot store")
    summary = page.locator("#summary")
    expect(summary).to_contain_text("Snapshot3 h since it was up to date: the recount is behind")


def test_the_page_says_why_there_is_no_accuracy(page, state, status, url):
    status.caught_up, accuracy = True, page.locator("#accuracy")
    page.goto(url)
    expect(accuracy).to_contain_text("none has come since the service started")
    expect(page.locator("#troubles")).to_contain_text("Nothing is learned yet")
    teach(state, status, *WORDS)
    expect(accuracy).to_contain_text("met an empty model")
    del status.lag["labeled"]
    expect(accuracy).to_contain_text("this replica only scores")
    expect(page.locator("#lag .legend span")).to_have_text(["unlabeled"])
    teach(state, status, *WORDS)
    expect(accuracy.locator("b").first).to_have_text("100%")


def test_a_selection_outlasts_refreshes_and_holds_back_no_fault(page, state, status, url):
    teach(state, status, *WORDS)
    status.halted = "too many classes"
    page.goto(url)
    page.locator("#troubles li").first.select_text()
    teach(state, status, WORDS[0])
    expect(page.locator("#classes td:nth-child(3)")).to_have_text(["2", "1"])
    assert "too many classes" in page.evaluate("getSelection().toString()")
    page.locator("#classes table").select_text()
    selected = page.evaluate("getSelection().toString()")
    teach(state, status, *[WORDS[1]] * 5)
    expect(page.locator("#summary")).to_contain_text("In the model8")
    assert page.evaluate("getSelection().toString()") == selected
    page.locator("body").select_text()
    status.set_fault("labeled", Fault(FaultKind.ALL_REJECTED, "no label"))
    expect(page.locator("#troubles li").first).to_contain_text("no label")
    page.evaluate("getSelection().empty()")
    expect(page.locator("#classes td:nth-child(3)")).to_have_text(["6", "2"])


def test_the_page_says_since_when_the_service_is_unreachable(page, state, status):
    status.caught_up = True
    with serve(state, status, PredictionOptions(), "0", None) as url:
        page.goto(url)
        expect(page.locator("#state")).to_have_text("Ready")
    expect(page.locator("#state")).to_have_text("Unreachable")
    since = page.locator("#troubles").inner_text()
    assert re.match(r"Unreachable since \d\d:\d\d:\d\d\..* are from \d\d:\d\d:\d\d", since)
    for _ in range(2):
        page.wait_for_event("requestfailed")
    assert page.locator("#troubles").inner_text() == since
    with serve(state, status, PredictionOptions(), url.removeprefix("http://"), None):
        expect(page.locator("#state")).to_have_text("Ready")
        expect(page.locator("#troubles")).not_to_contain_text("Unreachable")


def test_a_token_given_in_an_outage_is_not_called_wrong_nor_polled_twice(page, locked_url):
    page.goto(locked_url)
    page.fill("#token", "wrong")
    page.press("#token", "Enter")
    expect(page.locator("#login-error")).to_have_text("That is not the token.")
    page.route("**/status", lambda route: route.abort())
    for _ in range(3):
        page.fill("#token", "s3cret")
        page.press("#token", "Enter")
        expect(page.locator("#state")).to_have_text("Unreachable")
    expect(page.locator("#login-error")).to_be_empty()
    page.unroute("**/status")
    expect(page.locator("#state")).to_have_text("Catching up")
    polls = [page.wait_for_event("requestfinished").timing["startTime"] for _ in range(3)]
    assert polls[2] - polls[0] > 1900  # a slow machine only lengthens this
    page.fill("#record", "word")
    page.press("#record", "Enter")
    expect(page.locator("#answer")).to_have_text("No label: nothing is learned yet.")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_of_wcag_aa_and_fits_a_phone(page, state, status, url, scheme):
    for _ in range(2):
        teach(state, status, *WORDS)
    teach(state, status, ("数据库", "other"))
    status.caught_up = True
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(url)
    page.fill("#record", "红烧数据")
    page.press("#record", "Enter")
    expect(page.locator("#answer")).to_contain_text("Log odds")
    contrasts = page.evaluate(CONTRASTS)
    status.caught_up, status.halted = False, "too many classes"
    expect(page.locator("#troubles li")).to_have_count(2)
    contrasts += page.evaluate(CONTRASTS)
    assert len(contrasts) > 100
    assert [each for each in contrasts if each["ratio"] < 4.5] == []
    assert page.evaluate("document.documentElement.scrollWidth") == 360
