"""`POST /learn`, and correcting an answer on the page, on real Kafka."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext
from playwright.sync_api import expect

from stream_nb.localkafka import free_port
from stream_nb.settings import ReadOptions, Schema
from stream_nb.state import ModelState
from stream_nb.web import learn as learn_route
from tests.stream.helpers import LEARN, digest, digest_of, jsonl, words
from tests.stream.test_registry import BY_TOPIC, WORD
from tests.support.registry import StandInRegistry
from tests.web.helpers import ask, eventually, learn, teach, teaching

GOOD = {"text": "红烧肉", "label": "food"}
COMPACTED = {"cleanup.policy": "compact"}


def reading(**options):
    return ModelState(Schema(), ReadOptions(**options))


def refusal(url, body, query="", **headers):
    code, answer = learn(url, body, query, **headers)
    return code, answer["reason"], answer.get("index")


@pytest.mark.parametrize("option", ["format=msgpack", "format=text", "envelope=connect"])
def test_records_are_written_as_the_topic_is_read(site, option):
    site.create("labeled")
    with teaching(site, reading(**dict([option.split("=")]))) as url:
        assert learn(url, words(9)) == (200, {"written": 9, "topic": site.topic("labeled")})
        assert learn(url, GOOD)[1]["written"] == 1
        assert learn(url, [])[1]["written"] == 0
    site(*LEARN, f"--{option}")
    assert digest(site) == digest_of([*words(9), GOOD])


def test_a_bad_record_refuses_all_and_is_named_by_its_place(site):
    site.create("labeled", config={"max.message.bytes": 2000})
    state = reading(classes=("IT", "animal", "food"), max_classes=2)
    with teaching(site, state) as url:
        for reason, bad in [
            ("no_label", {"text": "a"}),
            ("no_fields", {"label": "food"}),
            ("not_object", 7),
            ("other_class", GOOD | {"label": "drink"}),
            ("bad_weight", GOOD | {"_weight": 0.5}),
            ("bad_time", GOOD | {"_timestamp": -1}),
            ("future_time", GOOD | {"_timestamp": "2999-01-01"}),
            ("too_large", GOOD | {"text": "a" * 2000}),
        ]:
            assert refusal(url, [GOOD, GOOD, bad, GOOD]) == (400, reason, 2)
        assert refusal(url, {"text": "a"}) == (400, "no_label", None)
        assert refusal(url, words(3)) == (400, "too_many_classes", 2)
        assert refusal(url, [GOOD] * 10_001)[:2] == (413, "too_many_records")
        assert refusal(url, GOOD, "?top=1")[:2] == (400, "bad_query")
        assert not site.consume("labeled")
        # Classes that are written count toward the limit before they are learned.
        assert learn(url, words(2))[0] == 200
        assert refusal(url, words(3)) == (400, "too_many_classes", 2)
    with teaching(site, reading(format="text")) as url:
        assert refusal(url, [GOOD, GOOD | {"_was": "IT"}]) == (400, "not_a_line", 1)
    assert len(site.consume("labeled")) == 2


def test_only_a_vector_that_is_written_fixes_the_length(site):
    site.create("labeled")
    state = ModelState(Schema.of(vector="v"))
    two, three = ({"v": [1] * length, "label": "a"} for length in (2, 3))
    with teaching(site, state) as url:
        assert refusal(url, [two, three])[::2] == (400, 1)
        assert learn(url, three)[0] == 200
        assert "which have 3 numbers" in learn(url, two)[1]["error"]
    assert not state.schema.lengths


def test_a_key_replaces_the_record_that_send_gave_it(site):
    rows = [row | {"id": n} for n, row in enumerate(words(8))]
    (site.folder / "rows.jsonl").write_text(jsonl(rows))
    site("send", "rows.jsonl", "--key", "id")
    moved = [row | {"label": "moved"} for row in rows]
    with teaching(site, reading(keyed=True)) as url:
        assert refusal(url, [GOOD | {"_key": 1}, GOOD]) == (400, "no_key", 1)
        assert refusal(url, [{"_key": 1, "text": "a"}]) == (400, "no_label", 0)
        assert learn(url, moved[:4], "?key=id")[0] == 200
        assert learn(url, [rows[0] | {"_key": "4"}, moved[4] | {"_key": 4}])[0] == 200
    site(*LEARN)
    assert digest(site) == digest_of(moved[:5] + rows[5:])


@pytest.mark.parametrize("field", ["at", "_timestamp"])
def test_a_window_takes_only_records_that_it_would_count(site, field):
    site.create("labeled")
    event_time = field if field == "at" else None

    def aged(minutes, **more):
        return GOOD | {field: int(1000 * (time.time() - 60 * minutes))} | more

    with teaching(site, reading(window="16m", event_time=event_time)) as url:
        assert refusal(url, [aged(30), aged(0)]) == (400, "too_late", 0)
        assert refusal(url, [aged(0), aged(-30)]) == (400, "future_time", 1)
        if event_time:
            assert refusal(url, GOOD) == (400, "no_time", None)
        records = [first := aged(5), first | {"label": "dish", "_was": "food"}, aged(0)]
        assert learn(url, records)[0] == 200
    if not event_time:
        stamps = sorted(each.timestamp()[1] for each in site.consume("labeled"))
        assert stamps == [each[field] for each in records]
    site(*LEARN, "--window", "16m", "--event-time", event_time or "none")
    assert site.inspect()["classes"] == {"dish": 1, "food": 1}


def test_records_are_written_in_the_registered_schema(site):
    site.create("labeled")
    with (
        StandInRegistry() as registry,
        teaching(site, reading(schema_registry=registry.url)) as url,
    ):
        registry.register(site.topic("labeled-value"), WORD)
        assert refusal(url, [GOOD, GOOD | {"_weight": 2}]) == (400, "wrong_schema", 1)
        registry.intercept = lambda _: (503, {})
        assert refusal(url, GOOD)[:2] == (503, "no_registry")
        registry.intercept = lambda _: None
        assert learn(url, GOOD)[0] == 200
        (written,) = site.consume("labeled")
        deserialize = AvroDeserializer(registry.client(), conf=BY_TOPIC)
        assert deserialize(written.value(), SerializationContext(written.topic(), "value")) == GOOD
        site(*LEARN, "--schema-registry", registry.url)
    assert digest(site) == digest_of([GOOD])


def test_a_service_that_cannot_learn_says_why(site, state, status, url, monkeypatch):
    code, answer = learn(url, GOOD)
    assert (code, "--http-learn" in answer["error"]) == (404, True)
    with teaching(site, reading(envelope="debezium", keyed=True)) as url:
        assert refusal(url, GOOD)[:2] == (409, "follows_table")
    with teaching(site, state, status) as url:
        assert refusal(url, GOOD)[:2] == (503, "catching_up")
        status.caught_up, status.halted = True, "too many classes"
        assert refusal(url, GOOD)[:2] == (503, "halted")
        status.halted = None
        assert "has been deleted" in learn(url, GOOD)[1]["error"]
        monkeypatch.setattr(learn_route, "LONGEST_WAIT", -1)
        assert refusal(url, GOOD)[:2] == (503, "busy")
    assert not site.partitions("labeled")


def test_it_needs_the_token_and_no_other_site_can_use_it(site, state, page):
    site.create("labeled")
    token = {"Authorization": "Bearer s3cret"}
    with teaching(site, state, token="s3cret") as locked:
        assert refusal(locked, GOOD)[:2] == (401, "unauthorized")
        for headers in [
            {"Origin": "http://site.example"},
            {"Origin": "null"},
            {"Sec_Fetch_Site": "same-site", "Origin": locked},
        ]:
            assert refusal(locked, GOOD, **token, **headers)[:2] == (403, "cross_origin")
        assert learn(locked, [], **token, Origin=locked)[0] == 200
    with (
        teaching(site, state) as unlocked,
        ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as other,
    ):
        threading.Thread(target=other.handle_request, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")  # its error page will do
        post = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body})"
        with page.expect_response(f"{unlocked}/learn") as sent:
            page.evaluate(post, [f"{unlocked}/learn", json.dumps(GOOD)])
        assert sent.value.status == 403
    assert not site.consume("labeled")


def test_the_page_corrects_an_answer_and_then_shows_the_new_one(site, page):
    site.create("labeled", config=COMPACTED)
    for key, row in enumerate(words(3)):
        site.produce(
            "labeled", [{"word": row["text"], "type": row["label"], "at": 1e9}], key=str(key)
        )
    url = f"http://127.0.0.1:{(port := free_port())}"
    options = "--text", "word", "--label", "type", "--window", "36000d", "--event-time", "at"
    site.start("run", "--only", "learn", "--http", port, "--http-learn", *options)
    eventually(lambda: ask(f"{url}/readyz")[0] == 200)
    page.goto(url)
    page.fill("#record", "红烧熊猫")
    page.press("#record", "Enter")
    expect(page.locator("#answer strong")).to_have_text("food")
    page.fill("#correct-label", "toy")
    expect(page.locator("#teach")).to_have_text("Teach a new class")
    page.fill("#correct-key", "new")
    now = page.input_value("#correct-time")
    page.fill("#correct-time", "soon")
    page.click("#teach")
    expect(page.locator("#taught")).to_contain_text("field 'at' is not ISO 8601")
    page.fill("#correct-time", now)
    page.click("#teach")
    expect(page.locator("#taught")).to_contain_text(f"Written to {site.topic('labeled')}")
    expect(page.locator("#answer strong")).to_have_text("toy")
    expect(page.locator("#summary")).to_contain_text("Live keys4")


def test_the_page_offers_no_correction_that_would_be_refused(site, page, state, status, url):
    teach(state, status, ("红烧肉", "food"))
    with teaching(site, reading(envelope="debezium", keyed=True)) as following:
        for address in url, following:
            page.goto(address)
            page.fill("#record", "红烧")
            page.press("#record", "Enter")
            expect(page.locator("#answer")).not_to_contain_text("The live model")
            expect(page.locator("#correct")).to_be_hidden()
        expect(page.locator("#cannot-correct")).to_contain_text("correct the row there")
