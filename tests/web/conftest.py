import pytest

from stream_nb.service.status import Status
from stream_nb.settings import PredictionOptions, Schema
from stream_nb.state import ModelState
from stream_nb.web import serve


@pytest.fixture
def state():
    return ModelState(Schema())


@pytest.fixture
def status():
    return Status()


@pytest.fixture
def url(state, status):
    with serve(state, status, PredictionOptions(), "0", None) as bound:
        yield bound


@pytest.fixture
def locked_url(state, status):
    with serve(state, status, PredictionOptions(), "0", "s3cret") as bound:
        yield bound
