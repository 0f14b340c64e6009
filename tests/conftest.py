"""Fixtures for every test: a broker, a name of one's own on it, and the public data."""

import os
import uuid

import pytest

from tests.faults.rig import breakable_kafka
from tests.support import no_skip, s3, shared
from tests.support.commands import Site

TEST_SETTINGS = {
    "STREAM_NB_CACHE",
    "STREAM_NB_DATA",
    "STREAM_NB_NO_SKIP",
    "STREAM_NB_TEST_BOOTSTRAP",
}


def pytest_configure(config):
    config.pluginmanager.register(no_skip)
    config.pluginmanager.register(shared)
    # Every option can come from the environment, and a developer's own must not reach a test.
    for variable in set(os.environ) - TEST_SETTINGS:
        if variable.startswith("STREAM_NB_"):
            del os.environ[variable]
    config.add_cleanup(s3.keep_from_clouds().close)


@pytest.fixture(scope="session", autouse=True)
def _kernels(worker_id):
    if worker_id == "master":  # else it was done before the workers started
        shared.compile_kernels()


@pytest.fixture(scope="session")
def bootstrap(tmp_path_factory):
    """The address of a real Kafka, shared by the whole run."""
    with shared.broker(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    """A broker that the tests of one file may break."""
    with breakable_kafka(tmp_path_factory.mktemp("kafka")) as kafka:
        yield kafka


@pytest.fixture
def name():
    """A prefix for topics and groups that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def data(pytestconfig):
    """The folder of public data sets."""
    given = os.environ.get("STREAM_NB_DATA")
    if not given:
        pytest.skip("STREAM_NB_DATA does not name the folder of public data")
    folder = pytestconfig.invocation_params.dir / given
    if not folder.is_dir():
        pytest.skip(f"STREAM_NB_DATA names {folder}, which is not a folder")
    return folder


@pytest.fixture
def h5py():
    return pytest.importorskip("h5py", reason="h5py is missing; it has no build for Python 3.15")


@pytest.fixture
def site(bootstrap, name, tmp_path):
    with Site(bootstrap, name, tmp_path) as site:
        yield site
