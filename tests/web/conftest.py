import pytest
from playwright.sync_api import expect, sync_playwright

from stream_nb.service.status import Status
from stream_nb.settings import PredictionOptions, Schema
from stream_nb.state import ModelState
from stream_nb.web import serve
from tests.support.programs import need_program


@pytest.fixture
def state(request):
    """A test gives it a schema, and any reading options, with `indirect`."""
    return ModelState(*getattr(request, "param", [Schema()]))


@pytest.fixture
def status():
    return Status(lag={"labeled": None, "unlabeled": None})


@pytest.fixture
def url(state, status):
    with serve(state, status, PredictionOptions(), "0", None) as bound:
        yield bound


@pytest.fixture
def locked_url(state, status):
    with serve(state, status, PredictionOptions(), "0", "s3cret") as bound:
        yield bound


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=need_program("chromium"))


@pytest.fixture
def page(chromium):
    errors = []
    with chromium.new_context(timezone_id="UTC") as context:
        context.on("weberror", lambda thrown: errors.append(thrown.error))
        yield context.new_page()
    assert not errors
