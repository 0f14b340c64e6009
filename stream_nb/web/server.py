"""Listening at an address, on a thread of its own."""

import asyncio
import ipaddress
import logging
import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from stream_nb.errors import StreamNBError, UsageError

_FORM = re.compile(r"(?:(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^:\[\]/\s]+)):)?(?P<port>[0-9]{1,5})")
_GRACE = 2.0  # seconds for requests in flight at a shutdown
HEADER_SECONDS = 30.0  # for a new connection to send its first request's headers
IDLE_SECONDS = 75.0  # from an answer to the next headers; load balancers reuse connections for 60

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Address:
    host: str  # as it was given
    ip: str  # resolved once, so that what is checked is what is bound
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        """Read `[HOST:]PORT`.

        >>> Address.parse("8080")
        Address(host='127.0.0.1', ip='127.0.0.1', port=8080)
        """
        found = _FORM.fullmatch(text)
        if not found or int(found["port"]) > 65_535:
            raise UsageError(
                f"--http takes [HOST:]PORT, such as 8080, 0.0.0.0:8080 or [::1]:8080, not {text!r}"
            )
        host = found["ipv6"] or found["host"] or "127.0.0.1"
        flags = socket.AI_NUMERICHOST if found["ipv6"] else 0
        try:
            choices = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)
        except (OSError, UnicodeError) as error:
            raise UsageError(f"--http names a host that cannot be found: {host!r}") from error
        first = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
        return cls(host, str(first[4][0]), int(found["port"]))

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.ip)

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.ip else socket.AF_INET
        try:
            return socket.create_server(
                (self.ip, self.port), family=family, dualstack_ipv6=self.ip == "::"
            )
        except OSError as error:
            raise StreamNBError(
                f"cannot listen at {self.url(self.port)}: {os.strerror(error.errno or 0)}; "
                "give --http another address"
            ) from error

    def url(self, port: int) -> str:
        return f"http://[{self.host}]:{port}" if ":" in self.host else f"http://{self.host}:{port}"


def is_loopback(host: str) -> bool:
    """Whether a host is this machine whatever DNS says."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with its bytes, which may hold a record or the token."""
    faults = HttpProcessingError, web.RequestPayloadError, ConnectionError
    return not (record.exc_info and isinstance(record.exc_info[1], faults))


log.addFilter(_is_our_fault)


@contextmanager
def running(application: web.Application, listener: socket.socket) -> Iterator[None]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="http", daemon=True)
    runner = web.AppRunner(
        application,
        access_log=None,
        logger=log,
        shutdown_timeout=_GRACE,
        handler_cancellation=True,
        keepalive_timeout=IDLE_SECONDS,
    )
    servers: list[asyncio.Server] = []
    deadlines: dict[web.RequestHandler, asyncio.TimerHandle] = {}

    def connect() -> web.RequestHandler:
        """aiohttp has no timeout until a connection's first request has been answered."""
        assert runner.server
        connection = runner.server()
        deadlines[connection] = loop.call_later(HEADER_SECONDS, expire, connection)
        return connection

    def expire(connection: web.RequestHandler) -> None:
        del deadlines[connection]
        connection.force_close()

    @web.middleware
    async def headers_arrived(request: web.Request, handler: Handler) -> web.StreamResponse:
        if deadline := deadlines.pop(request.protocol, None):
            deadline.cancel()
        return await handler(request)

    async def start() -> None:
        application.middlewares.insert(0, headers_arrived)
        await runner.setup()
        servers.append(await loop.create_server(connect, sock=listener, backlog=128))

    async def stop() -> None:
        for server in servers:
            server.close()
        await runner.cleanup()
        await loop.shutdown_default_executor()

    with ExitStack() as undo:
        undo.callback(loop.close)
        thread.start()
        undo.callback(thread.join)
        undo.callback(loop.call_soon_threadsafe, loop.stop)
        undo.callback(lambda: asyncio.run_coroutine_threadsafe(stop(), loop).result())
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield
