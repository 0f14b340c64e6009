"""Stores that cannot be had for a test: each cloud's protocol, spoken by a small stand-in."""

import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import SnapshotError
from stream_nb.localkafka import HOST
from stream_nb.state import SnapshotStore, object_errors
from tests.support.s3 import variables

SCHEMES = "s3", "gs", "az"


class Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        body, store = self.rfile.read(int(self.headers["Content-Length"])), self.server
        version = store.objects.get(self.path, (0, b""))[0]
        conditions = {
            "If-None-Match": None if version else "*",
            "If-Match": f'"{version}"',
            "x-goog-if-generation-match": str(version),
        }
        given = {name: self.headers[name] for name in conditions if name in self.headers}
        if store.refusal:
            return self.refuse()
        if any(conditions[name] != given[name] for name in given.keys() - store.ignored):
            return self.answer(412)
        store.objects[self.path] = version + 1, body
        return self.answer(200, version + 1)

    def do_GET(self):
        if self.server.refusal:
            self.refuse()
        elif found := self.server.objects.get(self.path):
            self.answer(200, *found)
        else:
            self.answer(404)

    do_HEAD = do_GET

    def refuse(self):
        """Like S3's, the answer repeats the request."""
        status, code = self.server.refusal
        self.answer(status, 0, f"<Code>{code}</Code>{self.path}{self.headers}".encode())

    def answer(self, status, version=0, body=b""):
        self.send_response(status)
        self.send_header("ETag", f'"{version}"')
        self.send_header("x-goog-generation", str(version))
        self.send_header("Last-Modified", formatdate(usegmt=True))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def store(monkeypatch):
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.objects, server.ignored, server.refusal = {}, set(), None
        for variable, value in variables(server.server_port).items():
            monkeypatch.setenv(variable, value)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_clouds_conditions_are_used(store, scheme):
    url, model = f"{scheme}://bucket/a/model", NaiveBayes()
    model.learn_one("rice", "food")
    model.save(url)
    stale = SnapshotStore(url)
    old = stale.load()
    model.learn_one("cat", "animal")
    model.save(url)
    with pytest.raises(SnapshotError, match="another process has written"):
        stale.save(old)
    assert NaiveBayes.load(url).digest() == model.digest()


@pytest.mark.parametrize("lack", ["If-Match", "If-None-Match", "refused", "disabled"])
def test_a_store_without_conditional_writes_is_refused(store, lack, monkeypatch):
    store.ignored = {lack}
    store.refusal = (501, "NotImplemented") if lack == "refused" else None
    monkeypatch.setenv("AWS_CONDITIONAL_PUT", "disabled" if lack == "disabled" else "etag")
    with pytest.raises(SnapshotError, match="store of s3://bucket/model has no conditional writes"):
        NaiveBayes().save("s3://bucket/model")
    assert "/bucket/model" not in store.objects


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_refusal_that_repeats_the_credentials_shows_none(store, scheme, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "s3cr3t-token")
    monkeypatch.setenv("AZURE_STORAGE_SAS_KEY", "sv=1&sig=s3cr3t")
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    store.refusal = 403, "ExpiredToken"
    for use in NaiveBayes.load, NaiveBayes().save:
        with pytest.raises(SnapshotError, match="answered 403 ExpiredToken; check") as refusal:
            use(f"{scheme}://bucket/model")
        assert "s3cr3t" not in str(refusal.value)
        assert "AKIA" not in str(refusal.value)


def test_a_wrong_setting_is_told_without_its_value(store, monkeypatch):
    monkeypatch.setenv("AWS_ALLOW_HTTP", "s3cr3t-misplaced")
    with pytest.raises(SnapshotError, match=r"\$AWS_ALLOW_HTTP") as refusal:
        NaiveBayes.load("s3://bucket/model")
    assert "s3cr3t" not in str(refusal.value)


def test_a_key_file_that_cannot_be_read_is_not_quoted(store, monkeypatch, tmp_path):
    (tmp_path / "key").write_text('"s3cr3t, in quotes by mistake"')
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT", str(tmp_path / "key"))
    with pytest.raises(SnapshotError, match="service account") as refusal:
        NaiveBayes.load("gs://bucket/model")
    assert "s3cr3t" not in str(refusal.value)


def test_a_failure_to_get_a_role_asks_for_credentials():
    error = Exception("Generic S3 error: Error performing PUT http://host/latest/api/token in 5s")
    assert "set AWS_ACCESS_KEY_ID" in object_errors.describe(error, "s3")
