"""The service over HTTP: predictions, metrics, probes and a status page."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from stream_nb.errors import UsageError, require
from stream_nb.jobs.join.status import JoinStatus
from stream_nb.service.status import Status
from stream_nb.settings import PredictionOptions
from stream_nb.state import ModelState

if TYPE_CHECKING:
    from stream_nb.jobs.teach import Teacher
    from stream_nb.web.monitoring import MonitoringRoutes
    from stream_nb.web.server import Address


@contextmanager
def serve(
    state: ModelState,
    status: Status,
    options: PredictionOptions,
    address: str,
    token: str | None,
    teacher: Teacher | None = None,
) -> Iterator[str]:
    """Answer HTTP at `[HOST:]PORT` from a thread of its own, and yield the URL.

    With a `teacher`, `POST /learn` takes labeled records.
    """
    bound = _checked_address(address, token)
    from stream_nb.web.app import Routes

    with _serving(Routes(state, status, options, bound.host, token, teacher), bound) as url:
        yield url


@contextmanager
def serve_join(status: JoinStatus, address: str, token: str | None) -> Iterator[str]:
    """The same for join, which has only metrics and probes."""
    bound = _checked_address(address, token)
    from stream_nb.web.metrics import JoinCollector
    from stream_nb.web.monitoring import MonitoringRoutes

    with _serving(MonitoringRoutes(status, JoinCollector(status), bound.host, token), bound) as url:
        yield url


def _checked_address(address: str, token: str | None) -> Address:
    require("aiohttp", "http")
    require("prometheus_client", "http")
    from stream_nb.web import server

    bound = server.Address.parse(address)
    if token is None and not bound.is_loopback:
        raise UsageError(
            f"--http {address} can be reached from other machines: "
            "give --http-token, or listen on 127.0.0.1"
        )
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise UsageError("--http-token must be printable ASCII, with no spaces or line breaks")
    return bound


@contextmanager
def _serving(routes: MonitoringRoutes, bound: Address) -> Iterator[str]:
    from stream_nb.web import server

    with bound.listen() as listener, server.running(routes.application(), listener):
        yield bound.url(listener.getsockname()[1])
