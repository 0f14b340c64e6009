import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from stream_nb.errors import RegistryOutageError
from stream_nb.service.health import Fault, FaultKind
from stream_nb.service.status import Rejection
from stream_nb.state.offsets import KeyCounts
from tests.support.programs import need_program
from tests.web.helpers import teach

MARKUP = '<img src=x onerror="document.title=1"></td><script>'


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=need_program("chromium")).new_page()
        expect.set_options(timeout=30_000)
        yield opened


def test_markup_stays_text_and_nothing_comes_from_elsewhere(page, state, status, url):
    for _ in range(2):
        teach(state, status, ("红烧肉", MARKUP), ("数据库", "__proto__"))
    status.halted = MARKUP
    status.rejections.append(Rejection(time.time(), "labeled", 0, 1, MARKUP))
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(url)
    page.fill("#record", "红烧鱼")
    page.press("#record", "Enter")
    for panel in ("classes", "confusion", "rejections", "troubles", "answer"):
        expect(page.locator(f"#{panel}")).to_contain_text(MARKUP)
    expect(page.locator("#answer")).to_contain_text("Log odds")
    assert (page.locator("img").count(), page.title(), complaints) == (0, "stream-nb", [])
    assert all(request.startswith(url) for request in requests)


def test_the_worst_fault_comes_first_and_a_lag_that_is_not_known_is_not_zero(page, status, url):
    status.caught_up, status.lag = True, {"labeled": {0: 7}, "unlabeled": None}
    status.outages["scoring"] = Fault.of_outage("scoring", RegistryOutageError("no registry"))
    page.goto(url)
    expect(page.locator("#state")).to_have_text("No schema registry")
    expect(page.locator("#lag .legend b")).to_have_text(["7", "unknown"])
    status.set_fault("labeled", Fault(FaultKind.ALL_REJECTED, "no label; try --label type"))
    expect(page.locator("#state")).to_have_text("All rejected")
    expect(page.locator("#troubles li").first).to_contain_text("try --label type")


def test_the_page_shows_keys_and_how_far_a_recount_has_got(page, state, status, url):
    state.restore(replace(state.snapshot(), keys=KeyCounts(1200, 30, 4)))
    status.caught_up, status.progress = False, 0.425
    page.goto(url)
    for text in "42% of the topic read", "1,200 live keys · 30 updates · 4 erasures":
        expect(page.locator("#summary")).to_contain_text(text)


def test_the_page_asks_for_the_token(page, locked_url):
    page.goto(locked_url)
    page.fill("#token", "wrong")
    page.press("#token", "Enter")
    expect(page.locator("#login-error")).to_have_text("That is not the token.")
    page.fill("#token", "s3cret")
    page.press("#token", "Enter")
    expect(page.locator("#state")).to_have_text("Catching up")
    page.fill("#record", "word")
    page.press("#record", "Enter")
    expect(page.locator("#answer")).to_have_text("No label: nothing is learned yet.")
