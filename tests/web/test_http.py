import gzip
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_nb.errors import StreamNBError, UsageError
from stream_nb.service.status import STUCK_AFTER
from stream_nb.settings import PredictionOptions
from stream_nb.web import requests, serve, server
from tests.web.helpers import ask, teach

WORDS = ("红烧肉", "food"), ("数据库", "IT")


def answer(url, body, query=""):
    code, text = ask(f"{url}/predict{query}", body)
    assert code == 200, text
    return json.loads(text)


def test_predictions_follow_the_live_model(state, status, url):
    assert answer(url, {"text": "红烧鱼"})["reason"] == "untrained"
    teach(state, status, *WORDS)
    one = answer(url, {"id": 7, "text": "红烧鱼"})
    assert (one["id"], one["label"], one["model"]) == (7, "food", 2)
    many = answer(url, [{"text": "数据\n"}, {"text": "tulip"}] * 10, "?explain=1")
    assert [each["label"] for each in many] == ["IT", None] * 10
    assert many[-2]["explanation"]["against"] == "food"
    assert answer(url, []) == []
    unsure = answer(url, {"text": "红库"}, "?top=5&min_probability=0.9")
    assert (unsure["reason"], set(unsure["top"])) == ("uncertain", {"IT", "food"})
    query = "?priors=uniform&threshold=IT=1e-30&threshold=food=1"
    assert answer(url, {"text": "红库"}, query)["label"] == "IT"
    assert answer(url, {"text": "红库"}, "?threshold=IT=1&threshold=food=1")["label"] is None


@pytest.mark.parametrize(
    ("query", "body", "code", "reason"),
    [
        ("", b"", 400, "empty"),
        ("", b'{"text":', 400, "not_json"),
        ("", b'[{"text": "a"}', 400, "not_json"),
        ("", b'[{"text": "\xff"}]', 400, "not_utf8"),
        ("", b"[1]", 400, "not_object"),
        ("", b"[" * 100_000, 400, "too_deep"),
        ("", {"other": 1}, 400, "no_fields"),
        ("", [{}] * (requests.RECORDS + 1), 413, "too_many_records"),
        ("", b" " * (requests.BODY_BYTES + 1), 413, "too_large"),
        *((f"?{query}", {"text": "a"}, 400, "bad_query")
          for query in ("top=-1", "top=x", "min_probability=nan", "explain=2", "other=1")),
    ],
    ids=lambda value: str(value)[:20],
)  # fmt: skip
def test_a_bad_request_gets_its_reason(url, query, body, code, reason):
    got, text = ask(f"{url}/predict{query}", body)
    assert (got, json.loads(text)["reason"]) == (code, reason)


def test_a_bad_record_is_named_by_its_place(url):
    text = ask(f"{url}/predict?explain=1", [{"text": "a"}] * 11 + [{}])[1]
    assert json.loads(text)["index"] == 11


def test_the_body_limit_counts_bytes_after_decompression(url):
    body = gzip.compress(b" " * (requests.BODY_BYTES + 1))
    assert ask(f"{url}/predict", body, Content_Encoding="gzip")[0] == 413
    assert ask(f"{url}/predict", b"not gzip", Content_Encoding="gzip")[0] == 400


def test_probes_answer_while_predictions_wait_for_the_model(state, status, url):
    with ThreadPoolExecutor() as pool, state.model.viewed():
        waiting = [pool.submit(answer, url, [{"text": "a"}] * n) for n in (1, 1, 1, 9000)]
        assert [ask(f"{url}/healthz")[0] for _ in range(50)] == [200] * 50
        assert not any(each.done() for each in waiting)
    assert len(waiting[-1].result()) == 9000


def test_probes_follow_the_loops_and_need_no_token(state, status, locked_url):
    assert [ask(locked_url + path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    status.caught_up = True
    assert ask(f"{locked_url}/readyz")[0] == 200
    status.heartbeats["learn"] = status.clock() - STUCK_AFTER - 1
    assert [ask(locked_url + path)[0] for path in ("/healthz", "/readyz")] == [503, 503]


@pytest.mark.parametrize("path", ["/", "/status", "/metrics", "/predict"])
def test_all_else_needs_the_token_or_a_local_name(url, locked_url, path):
    body = {"text": "a"} if path == "/predict" else None
    for given, code in [
        ("", 401),
        ("Bearer é", 401),
        ("Basic s3cret", 401),
        ("Bearer s3cret", 200),
    ]:
        assert ask(locked_url + path, body, Authorization=given)[0] == code
    assert ask(url + path, body, Host="localhost:1")[0] == 200
    assert ask(url + path, body, Host="localhost.example")[0] == 403
    assert ask(url + path, body, Origin="http://site.example")[0] == 403


def test_no_label_reaches_the_metrics(state, status, url):
    for _ in range(2):
        teach(state, status, *((f"word{n}", f"private{n}") for n in range(200)))
    text = ask(f"{url}/metrics")[1]
    assert "stream_nb_model_classes 200.0" in text
    assert "stream_nb_accuracy_ratio 1.0" in text
    assert "private" not in text


@pytest.mark.parametrize("address", ["", "x", ":80", "70000", "::1:80", "[x]:80", "0.0.0.0:0"])
def test_a_bad_or_unguarded_address_is_refused(state, status, address):
    with (
        pytest.raises(UsageError, match="--http"),
        serve(state, status, PredictionOptions(), address, None),
    ):
        pass


def test_a_busy_port_and_a_missing_extra_are_named(state, status, url, monkeypatch):
    taken = url.removeprefix("http://")
    with (
        pytest.raises(StreamNBError, match="in use"),
        serve(state, status, PredictionOptions(), taken, None),
    ):
        pass
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with (
        pytest.raises(StreamNBError, match="'http' extra"),
        serve(state, status, PredictionOptions(), "0", None),
    ):
        pass


@pytest.mark.parametrize("earlier", [b"", b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_a_connection_that_sends_half_its_headers_is_closed(state, status, monkeypatch, earlier):
    monkeypatch.setattr(server, "IDLE_SECONDS" if earlier else "HEADER_SECONDS", 0.2)
    with (
        serve(state, status, PredictionOptions(), "0", None) as bound,
        socket.create_connection(("127.0.0.1", int(bound.rpartition(":")[2])), 20) as client,
        client.makefile("rb") as answers,
    ):
        client.sendall(earlier + b"GET /healthz HTTP/1.1\r\nHo")
        assert answers.read().count(b"200 OK") == bool(earlier)


def test_leaving_ends_every_thread(state, status):
    before = set(threading.enumerate())
    with serve(state, status, PredictionOptions(), "localhost:0", None) as bound:
        answer(bound, {"text": "a"})
    assert set(threading.enumerate()) <= before
