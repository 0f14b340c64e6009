import pytest

from stream_nb.model.model import Model
from stream_nb.service.status import Status
from stream_nb.settings import PredictionOptions, Schema
from stream_nb.web import serve


@pytest.fixture
def status():
    return Status(Model(Schema()))


@pytest.fixture
def url(status):
    with serve(status, PredictionOptions(), "0", None) as bound:
        yield bound


@pytest.fixture
def locked_url(status):
    with serve(status, PredictionOptions(), "0", "s3cret") as bound:
        yield bound
