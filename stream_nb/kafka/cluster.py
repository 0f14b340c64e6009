"""Making kafka-python's clients, and turning their errors into ours."""

import contextlib
import math
import ssl
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient

from stream_nb.errors import (
    BrokerError,
    FencedError,
    InstanceTakenError,
    LoginError,
    OutageError,
    UnreachableError,
)
from stream_nb.kafka.registry import SchemaRegistry
from stream_nb.kafka.security import read_client_config

DEFAULT_BOOTSTRAP = "localhost:9092"

_DEFAULTS = {
    "client_id": "stream-nb",
    "bootstrap_timeout_ms": 7_000,
    "reconnect_backoff_max_ms": 1_000,
    "metadata_max_age_ms": 5_000,
}
_READ_BYTES = 1 << 18
_PERMANENT = (
    errors.IncompatibleBrokerVersion,
    errors.InvalidRecordError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeoutError,
    errors.PolicyViolationError,
    errors.RecordListTooLargeError,
    errors.UnsupportedVersionError,
)


@dataclass(frozen=True)
class Cluster:
    """Where Kafka is. It holds no secret, so it can be sent to workers."""

    bootstrap: str | None = None
    config: Path | None = None

    def registry(self, url: str | None) -> SchemaRegistry | None:
        """A client of the schema registry at `url`, if there is one."""
        return SchemaRegistry(url, self.config) if url else None

    def connect(self, kind: Callable[..., Any], **options: object) -> Any:
        given = read_client_config(self.config) if self.config else {}
        address = self.bootstrap or given.get("bootstrap_servers") or DEFAULT_BOOTSTRAP
        servers = [server.strip() for server in address.split(",")]
        networks: list[_Network] = []

        def network(**settings: object) -> _Network:
            networks.append(_Network(**settings))
            return networks[-1]

        settings = _DEFAULTS | given | options | {"bootstrap_servers": servers}
        try:
            return kind(**settings, kafka_client=network)
        except (errors.KafkaError, ValueError) as error:
            cause = next((each.failure for each in networks if each.failure), error)
            for each in networks:  # a failed constructor leaves its thread and sockets behind
                each.close()
            if isinstance(cause, errors.SaslAuthenticationFailedError):
                raise LoginError(
                    f"Kafka at {address} refused the login: check --kafka-config"
                ) from error
            raise UnreachableError(
                f"cannot reach Kafka at {address} ({_one_line(cause)}): check --bootstrap and "
                "--kafka-config, or start one with 'stream-nb broker'"
            ) from error


@contextlib.contextmanager
def translated(doing: str) -> Iterator[None]:
    """Raise BrokerError where trying again cannot help, and OutageError elsewhere."""
    try:
        yield
    except errors.FencedInstanceIdError as error:
        raise InstanceTakenError(
            "another process has taken this one's instance name: give each its own --instance"
        ) from error
    except (errors.AuthorizationError, errors.SaslAuthenticationFailedError) as error:
        raise BrokerError(
            f"Kafka does not allow this account to {doing} ({_one_line(error)}): "
            "grant the ACLs in docs/security.md"
        ) from error
    except _PERMANENT as error:
        raise BrokerError(f"Kafka refused to {doing}: {_one_line(error)}") from error
    except (errors.ProducerFencedError, errors.InvalidProducerEpochError) as error:
        raise FencedError(f"could not {doing}: {_one_line(error)}") from error
    except (errors.KafkaError, OSError) as error:
        raise OutageError(f"could not {doing}: {_one_line(error)}") from error


def _one_line(error: object) -> str:
    return " ".join(str(error).split())[:300]


class _Network(KafkaNetClient):  # type: ignore[misc]
    """The library's connections, with a deadline on each and larger reads."""

    def __init__(self, **settings: object) -> None:
        super().__init__(**settings)
        # Else a deleted topic comes back with the broker's retention. The clients' own option
        # of this name is never passed on.
        self.cluster.config["allow_auto_create_topics"] = False
        self.failure: Exception | None = None  # a failed bootstrap itself says only "timed out"
        self.throttled_until = -math.inf  # the end of the latest delay that a quota has imposed
        manager = self._manager
        build, connect = manager._build_transport, manager._connect

        def watched_connect(node: object, connection: Any, **options: object) -> Any:
            connection.init_future.add_errback(self._note_failure)
            throttle = connection._maybe_throttle

            def watched_throttle(response: object) -> None:
                if delay := getattr(response, "throttle_time_ms", 0):
                    self.throttled_until = max(
                        self.throttled_until, time.monotonic() + delay / 1000
                    )
                throttle(response)

            connection._maybe_throttle = watched_throttle
            return connect(node, connection, **options)

        async def build_transport(node: object, timeout_at: float) -> Any:
            # The library waits for ever for a TLS handshake, and so do the requests behind it.
            building = manager.call_soon(build, node, timeout_at)
            transport = await manager.wait_for(
                building, int((timeout_at - time.monotonic()) * 1000)
            )
            transport._sock_recv = lambda: _receive(transport._sock)
            return transport

        manager._build_transport, manager._connect = build_transport, watched_connect

    def _note_failure(self, error: Exception) -> None:
        # After a refused login, a later try may fail only because time ran out.
        if not isinstance(self.failure, errors.SaslAuthenticationFailedError):
            self.failure = error


def _receive(socket: Any) -> tuple[bytes, Exception | None]:
    """Read in large pieces: at the stock 4 kB, a fetch queues for the GIL too often."""
    pieces = []
    try:
        while piece := socket.recv(_READ_BYTES):
            pieces.append(piece)
        problem = errors.KafkaConnectionError("socket disconnected")
    except BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError:
        problem = None
    except (OSError, AttributeError) as error:  # the latter when the transport has been closed
        problem = errors.KafkaConnectionError(error)
    # The library drops bytes that come with an error, such as why a login was refused.
    return b"".join(pieces), None if pieces else problem
