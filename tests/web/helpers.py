import json
import time
import urllib.error
import urllib.request

from stream_nb.byte_strings import ByteStrings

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
