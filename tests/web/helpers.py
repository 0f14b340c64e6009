import json
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

from stream_nb.byte_strings import ByteStrings
from stream_nb.jobs.teach import Teacher
from stream_nb.kafka.cluster import Cluster
from stream_nb.service.status import Status
from stream_nb.settings import PredictionOptions, TopicNames
from stream_nb.web import serve

_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def ask(url, body=None, **headers):
    """The status and the text of a response. With a body, the request is a POST."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = {key.replace("_", "-"): value for key, value in headers.items()}
    try:
        response = _open(urllib.request.Request(url, data, headers), timeout=120)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def teach(state, status, *rows):
    """Each row is a record, or a text and its label."""
    records = [row if isinstance(row, dict) else {"text": row[0], "label": row[1]} for row in rows]
    batch = state.decoder()(ByteStrings.of([json.dumps(each).encode() for each in records]))
    assert not batch.any_rejected()
    status.quality.observe(state.model, batch.examples)
    state.learn(batch)
    status.learned += len(rows)


def eventually(check, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if found := check():
                return found
        except OSError:  # not listening yet
            pass
        time.sleep(0.1)
    raise AssertionError(f"not true after {seconds} s")


@contextmanager
def teaching(site, state, status=None, token=None, cluster=None):
    """The URL of a service that takes labeled records, and that learns none itself."""
    teacher = Teacher(cluster or Cluster(site.bootstrap), TopicNames.of(site.name), state)
    status = status or Status(caught_up=True)
    with serve(state, status, PredictionOptions(), "0", token, teacher) as url:
        yield url


def learn(url, body, query="", **headers):
    code, text = ask(f"{url}/learn{query}", body, **headers)
    return code, json.loads(text)
