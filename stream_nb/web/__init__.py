"""The service over HTTP: predictions, metrics, probes and a status page."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from stream_nb.errors import UsageError, require
from stream_nb.service.status import Status
from stream_nb.settings import PredictionOptions
from stream_nb.web.address import Address

__all__ = ["serve"]


@contextmanager
def serve(
    status: Status, answering: PredictionOptions, address: str, token: str | None
) -> Iterator[str]:
    """Answer HTTP at `[HOST:]PORT` from a thread of its own, and yield the URL."""
    place = Address.parse(address)
    if token is None and not place.is_loopback:
        raise UsageError(
            f"--http {address} can be reached from other machines: "
            "give --http-token, or listen on 127.0.0.1"
        )
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise UsageError("--http-token must be printable ASCII, with no spaces or line breaks")
    require("aiohttp", "http")
    require("prometheus_client", "http")
    from stream_nb.web import app, thread

    with place.listen() as listener:
        application = app.build(status, answering, place.host, token)
        with thread.running(application, listener):
            yield place.url(listener.getsockname()[1])
