import json
import time
import urllib.error
import urllib.request

from stream_nb.records.labeled import LabeledReader
from stream_nb.records.values import ByteStrings
from stream_nb.settings import ReadOptions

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


def teach(status, *rows):
    records = [json.dumps({"text": text, "label": label}).encode() for text, label in rows]
    examples = LabeledReader(status.model.schema, ReadOptions())(ByteStrings.of(records)).examples
    status.quality.observe(status.model, examples)
    status.model.learn(examples)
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
