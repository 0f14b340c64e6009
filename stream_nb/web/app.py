"""The routes. Work that waits for the model leaves the event loop, so probes always answer."""

import asyncio
import hmac
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from urllib.parse import urlsplit

import msgspec
import prometheus_client as prometheus
from aiohttp import web
from aiohttp.typedefs import Handler

from stream_nb.service.status import LATENCY_BOUNDS, Status
from stream_nb.settings import PredictionOptions
from stream_nb.state import ModelState
from stream_nb.web import predict
from stream_nb.web.metrics import StatusCollector
from stream_nb.web.overview import Overview, assemble_page
from stream_nb.web.predict import RequestError
from stream_nb.web.server import is_loopback

BODY_SECONDS = 30.0
_SMALL_BODY = 4096  # bytes; larger requests queue apart, so that small ones never wait for them
_PROBES = ("/healthz", "/readyz")


class Routes:
    def __init__(
        self,
        state: ModelState,
        status: Status,
        options: PredictionOptions,
        host: str,
        token: str | None,
    ) -> None:
        self._state, self._status, self._options = state, status, options
        self._host, self._token = host, token
        self._page, self._overview = assemble_page(), Overview(state, status)
        self._small = ThreadPoolExecutor(2, "http-small")
        self._large = ThreadPoolExecutor(1, "http-large")
        self._reports = ThreadPoolExecutor(1, "http-reports")
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(StatusCollector(state, status))
        prometheus.ProcessCollector(registry=self._registry)
        self._durations = prometheus.Histogram(
            "stream_nb_http_predict_duration_seconds",
            "Time to answer POST /predict.",
            buckets=(0.001, 0.0025, *LATENCY_BOUNDS),
            registry=self._registry,
        )

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self.guard], client_max_size=predict.BODY_BYTES)
        application.cleanup_ctx.append(self.background)
        application.router.add_get("/", self.home)
        application.router.add_get("/status", self.overview)
        application.router.add_get("/metrics", self.metrics)
        application.router.add_get("/healthz", self.health)
        application.router.add_get("/readyz", self.readiness)
        application.router.add_post("/predict", self.predict)
        return application

    async def background(self, _: web.Application) -> AsyncIterator[None]:
        async def remember() -> None:
            while True:
                self._overview.remember()
                await asyncio.sleep(1)

        task = asyncio.create_task(remember())
        yield
        task.cancel()
        await asyncio.wait([task])
        for pool in (self._small, self._large, self._reports):
            pool.shutdown(cancel_futures=True)

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in _PROBES:
                _check_access(request, self._host, self._token)
            response = await handler(request)
        except RequestError as refused:
            response = _json(refused.body, refused.status)
            if refused.status == HTTPStatus.UNAUTHORIZED:
                if request.path == "/":  # the page holds no data, and asks for the token
                    response = await self.home(request)
                    response.set_status(refused.status)
                response.headers["WWW-Authenticate"] = "Bearer"
        except web.HTTPNotFound:
            response = _json({"reason": "not_found", "error": "there is no such path"}, 404)
        except web.HTTPMethodNotAllowed as error:
            message = f"this path takes {error.headers['Allow']}"
            response = _json({"reason": "wrong_method", "error": message}, error.status)
            response.headers["Allow"] = error.headers["Allow"]
        response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        response.headers.setdefault("Content-Security-Policy", "default-src 'none'")
        return response

    async def home(self, _: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": self._page.policy}
        return web.Response(text=self._page.html, content_type="text/html", headers=headers)

    async def overview(self, _: web.Request) -> web.Response:
        return _json(await asyncio.wrap_future(self._reports.submit(self._overview.describe)))

    async def metrics(self, _: web.Request) -> web.Response:
        work = self._reports.submit(prometheus.generate_latest, self._registry)
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await asyncio.wrap_future(work), headers=headers)

    async def health(self, _: web.Request) -> web.Response:
        stuck = self._status.stuck()
        return _probe(f"stuck: {', '.join(stuck)}" if stuck else None)

    async def readiness(self, _: web.Request) -> web.Response:
        return _probe(self._status.why_not_ready())

    async def predict(self, request: web.Request) -> web.Response:
        options = predict.with_query(self._options, request.query.items())
        body = await _read(request)
        pool = self._small if len(body) <= _SMALL_BODY else self._large
        with self._durations.time():
            work = pool.submit(predict.answer, self._state, options, body)
            answer = await asyncio.wrap_future(work)
        return web.Response(body=answer, content_type="application/json")


def _check_access(request: web.Request, host: str, token: str | None) -> None:
    """Refuse a request without the token or, where there is none, one sent for another site."""
    if token is not None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        offered = given.strip().encode(errors="replace")
        if scheme.lower() != "bearer" or not hmac.compare_digest(offered, token.encode()):
            message = "send the value of --http-token in the header Authorization: Bearer TOKEN"
            raise RequestError(HTTPStatus.UNAUTHORIZED, "unauthorized", message)
        return
    # A web page can point its own name at 127.0.0.1, but its requests still carry that name.
    for url in (f"//{request.headers.get('Host', 'localhost')}", request.headers.get("Origin")):
        if url is not None and not _is_local(url, host):
            message = "without --http-token, only requests to and from localhost are answered"
            raise RequestError(HTTPStatus.FORBIDDEN, "not_local", message)


def _is_local(url: str, host: str) -> bool:
    try:
        named = urlsplit(url).hostname or ""
    except ValueError:
        return False
    return named == host.lower() or is_loopback(named)


async def _read(request: web.Request) -> bytes:
    too_large = RequestError(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        "too_large",
        f"the body is larger than {predict.BODY_BYTES >> 20} MiB: send less at a time",
    )
    if (request.content_length or 0) > predict.BODY_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except web.RequestPayloadError:
        message = "the body does not match its Content-Encoding or its length"
        raise RequestError(HTTPStatus.BAD_REQUEST, "bad_body", message) from None
    except TimeoutError:
        message = f"the body did not arrive within {BODY_SECONDS:g} seconds"
        raise RequestError(HTTPStatus.REQUEST_TIMEOUT, "too_slow", message) from None


def _json(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value) + b"\n"
    return web.Response(body=body, status=status, content_type="application/json")


def _probe(failure: str | None) -> web.Response:
    return web.Response(text=f"{failure or 'ok'}\n", status=503 if failure else 200)
