"""An aiohttp application on a thread of its own."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

_GRACE = 2.0  # seconds for requests in flight at a shutdown

log = logging.getLogger(__name__)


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
        application, access_log=None, logger=log, shutdown_timeout=_GRACE, handler_cancellation=True
    )

    async def start() -> None:
        await runner.setup()
        await web.SockSite(runner, listener).start()

    async def stop() -> None:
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
