"""One Kafka node, broker and controller both, on loopback, whose data stays in a directory."""

import base64
import random
import socket
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout
from jproperties import Properties

from stream_nb.errors import BrokerError
from stream_nb.localkafka.java import KAFKA_JARS, ChildProcess, classpath, find_java

HOST = "127.0.0.1"
START_SECONDS = 120
STOP_SECONDS = 30
_READY = b"Kafka Server started"
_JAVA_OPTIONS = ("-Xmx1g", "-Djava.awt.headless=true", "-Dlog4j2.level=INFO")

# Below the ports of outgoing connections, one of which could take ours while Java starts.
_PORTS = range(15_000, 32_768)
_ports_given: set[int] = set()


def _listen_error(port: int) -> str | None:
    """Why a server cannot listen on this port, or None if it can."""
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        return str(error).partition(" (while")[0]
    return None


def free_port() -> int:
    """A port that nothing listens on, and that this function has not given before."""
    # Not the shared generator: processes that seed it alike would choose alike.
    for port in random.SystemRandom().sample(_PORTS, 1000):
        if port not in _ports_given and _listen_error(port) is None:
            _ports_given.add(port)
            return port
    raise OSError(f"cannot listen on any port of {HOST}")


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class LocalKafka:
    """A single-node Apache Kafka on loopback, on `port` or else on a free one.

    `settings` are laid over the broker's own, `jars` is a file of pinned jars, and
    `format_options` go to Kafka's storage tool the first time that a directory is used.
    """

    def __init__(
        self,
        directory: Path,
        port: int | None = None,
        *,
        settings: Mapping[str, object] | None = None,
        jars: Path = KAFKA_JARS,
        cluster_id: str | None = None,
        format_options: tuple[str, ...] = (),
    ) -> None:
        self.directory = directory.absolute()
        self.port = port or free_port()
        self.bootstrap = f"{HOST}:{self.port}"
        self.log = self.directory / "kafka.log"
        self._data = self.directory / "kafka-data"
        self._settings = {**self._single_node(), **(settings or {})}
        self._jars = jars
        self._format_options = (f"--cluster-id={cluster_id or new_cluster_id()}", *format_options)
        self._lock = FileLock(self.directory / "kafka.lock", blocking=False, thread_local=False)
        self._process: ChildProcess | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int | None:
        """Java's process id, between a start and a stop."""
        return self._process.pid if self._process else None

    def start(self) -> Self:
        """Start the broker, and return once it serves clients."""
        if self._process:
            raise BrokerError(f"the local Kafka in {self.directory} is already started")
        with ExitStack() as on_failure:
            on_failure.callback(self.kill)
            self._lock_directory_and_check_port()
            self._await_ready(self._launch())
            on_failure.pop_all()
        return self

    def stop(self) -> None:
        """Shut the broker down cleanly. Its data stays."""
        self._stop(STOP_SECONDS)

    def kill(self) -> None:
        """End the broker at once, as a crash would."""
        self._stop(0)

    def watch(self, until: threading.Event) -> None:
        """Block until the event is set; it is an error if the broker ends first."""
        while self._process and not until.wait(0.1):
            if (status := self._process.wait(0)) is not None:
                self.kill()
                raise self._failure(f"died with status {status}")

    def _single_node(self) -> dict[str, object]:
        controller = f"{HOST}:{free_port()}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.bootstrap}",
            "log.dirs": self._data,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
        }

    def _lock_directory_and_check_port(self) -> None:
        if "," in str(self.directory):
            raise BrokerError(f"Kafka cannot use a path with a comma in it: {self.directory}")
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise BrokerError(
                f"{self.directory} is in use by another local Kafka: "
                "stop that one, or choose another directory"
            ) from None
        except OSError as error:
            raise BrokerError(
                f"cannot keep Kafka's data in {self.directory}: {error.strerror}"
            ) from error
        if reason := _listen_error(self.port):
            raise BrokerError(f"cannot listen on {self.bootstrap} ({reason}): choose another port")

    def _launch(self) -> ChildProcess:
        java: list[str | Path] = [find_java(), *_JAVA_OPTIONS, "-cp", classpath(self._jars)]
        config = self._write_config()
        if not (self._data / "meta.properties").exists():
            tool = ["kafka.tools.StorageTool", "format", *self._format_options]
            self._process = ChildProcess([*java, *tool, "--config", config], self.log)
            if self._process.wait(START_SECONDS) != 0:
                raise self._failure("could not format its storage")
            self._process.stop(0)
        self._process = ChildProcess([*java, "kafka.Kafka", config], self.log)
        return self._process

    def _write_config(self) -> Path:
        properties = Properties()
        properties.update({key: str(value) for key, value in self._settings.items()})
        path = self.directory / "kafka.properties"
        with path.open("wb") as file:
            properties.store(file, timestamp=False)
        return path

    def _await_ready(self, process: ChildProcess) -> None:
        deadline = time.monotonic() + START_SECONDS
        while _READY not in self.log.read_bytes():
            if (status := process.wait(0.1)) is not None:
                raise self._failure(f"died with status {status} as it started")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {START_SECONDS} s")

    def _stop(self, grace: float) -> None:
        process, self._process = self._process, None
        try:
            if process:
                process.stop(grace)
        finally:
            self._lock.release()

    def _failure(self, what: str) -> BrokerError:
        return BrokerError(f"the local Kafka {what}: see {self.log}")
