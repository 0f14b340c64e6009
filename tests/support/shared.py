"""A pytest plugin: what a run prepares once and all its pytest-xdist workers share."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import pytest

from stream_nb.errors import StreamNBError
from stream_nb.localkafka import LocalKafka

KAFKA_IMAGE = "confluentinc/cp-kafka:7.9.0"
# A test's broker never earns back the time of the optimising compiler.
SHORT_LIVED_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def pytest_sessionstart(session):
    """Runs before any worker starts. The workers inherit this environment."""
    os.environ.setdefault("JAVA_TOOL_OPTIONS", SHORT_LIVED_JAVA)
    if not session.config.pluginmanager.has_plugin("dsession"):
        return  # this is a worker, or a run that has none
    stack = ExitStack()
    session.config.add_cleanup(stack.close)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    with ThreadPoolExecutor(1) as pool:
        compiling = pool.submit(compile_kernels)
        # Where no broker can start, each test that needs one tries again and says why.
        with suppress(StreamNBError):
            _archive_kafka_classes(folder)
            os.environ["STREAM_NB_TEST_BOOTSTRAP"] = stack.enter_context(broker(folder / "kafka"))
        compiling.result()


@pytest.hookimpl(tryfirst=True)  # before pytest-xdist reads the marks
def pytest_collection_modifyitems(items):
    """Tests that share a fixture of their file go to one worker, which then makes it once."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs.values()
        if any(definitions[-1].scope == "module" for definitions in fixtures):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))
    # Those groups and the tests with a longer timeout go first, so that none is left to run alone.
    items.sort(key=lambda item: not any(map(item.get_closest_marker, ("xdist_group", "timeout"))))


def compile_kernels():
    """Compile once, so that no test's wait or output depends on which test ran first."""
    subprocess.run([sys.executable, "-m", "stream_nb.service.warmup"], check=True)


@contextmanager
def broker(directory):
    """The address of a real Kafka: the one given, else one in Docker, else a local one."""
    if given := os.environ.get("STREAM_NB_TEST_BOOTSTRAP"):
        yield given
    elif _docker_answers():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer(KAFKA_IMAGE).with_kraft()
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
        with container:
            yield container.get_bootstrap_server()
    else:
        with LocalKafka(directory) as kafka:
            yield kafka.bootstrap


def _docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except docker.errors.DockerException, OSError:
        return False


def _archive_kafka_classes(folder):
    """Java's class data sharing halves the start of each later broker."""
    options, archive = os.environ["JAVA_TOOL_OPTIONS"], folder / "kafka.jsa"
    if "SharedArchiveFile" in options:
        return
    recording = f'{options} "-XX:ArchiveClassesAtExit={archive}"'
    with patch.dict(os.environ, JAVA_TOOL_OPTIONS=recording):
        LocalKafka(folder / "recorded").start().stop()
    os.environ["JAVA_TOOL_OPTIONS"] = f'{options} "-XX:SharedArchiveFile={archive}"'
