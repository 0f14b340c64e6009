"""Fixtures for every test: a broker, a name of one's own on it, and the public data."""

import os
import subprocess
import sys
import uuid
from contextlib import closing

import pytest

from stream_nb.localkafka import LocalKafka
from tests.faults.rig import breakable_kafka
from tests.support import no_skip
from tests.support.commands import Site

TEST_SETTINGS = {
    "STREAM_NB_CACHE",
    "STREAM_NB_DATA",
    "STREAM_NB_NO_SKIP",
    "STREAM_NB_TEST_BOOTSTRAP",
}
KAFKA_IMAGE = "confluentinc/cp-kafka:7.9.0"


def pytest_configure(config):
    config.pluginmanager.register(no_skip)
    # Every option can come from the environment, and a developer's own must not reach a test.
    for variable in set(os.environ) - TEST_SETTINGS:
        if variable.startswith("STREAM_NB_"):
            del os.environ[variable]


@pytest.fixture(scope="session", autouse=True)
def _kernels():
    """Compile once, so that no test's wait or output depends on which test ran first."""
    subprocess.run([sys.executable, "-m", "stream_nb.service.warmup"], check=True)


def docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except docker.errors.DockerException, OSError:
        return False


@pytest.fixture(scope="session")
def bootstrap(tmp_path_factory):
    """The address of a real Kafka, shared by the whole run."""
    if given := os.environ.get("STREAM_NB_TEST_BOOTSTRAP"):
        yield given
    elif docker_answers():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer(KAFKA_IMAGE).with_kraft()
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
        with container:
            yield container.get_bootstrap_server()
    else:
        with LocalKafka(tmp_path_factory.mktemp("kafka")) as kafka:
            yield kafka.bootstrap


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
def site(bootstrap, name, tmp_path):
    with Site(bootstrap, name, tmp_path) as site:
        yield site
