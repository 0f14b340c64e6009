import pytest

from tests.support.proxy import Proxy
from tests.support.s3 import BUCKET, s3_server, variables


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def link(s3, monkeypatch):
    """The test's way to the server, which it may break."""
    with Proxy(s3.port) as proxy:
        for variable, value in variables(proxy.port).items():
            monkeypatch.setenv(variable, value)
        yield proxy


@pytest.fixture
def key(name):
    return f"{name}/model.msgpack"


@pytest.fixture
def url(link, key):
    return f"s3://{BUCKET}/{key}"
