"""The routes. Work that waits for the model leaves the event loop, so probes always answer."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import msgspec
import prometheus_client as prometheus
from aiohttp import web
from aiohttp.typedefs import Handler

from stream_nb.service.status import LATENCY_BOUNDS, Status
from stream_nb.settings import PredictionOptions
from stream_nb.web import access, page, predict
from stream_nb.web.metrics import StatusCollector
from stream_nb.web.overview import Overview
from stream_nb.web.refusal import Refusal

BODY_SECONDS = 30.0
_SMALL_BODY = 4096  # bytes; larger requests queue apart, so that small ones never wait for them
_PROBES = ("/healthz", "/readyz")


def build(
    status: Status, answering: PredictionOptions, host: str, token: str | None
) -> web.Application:
    site = _Site(status, answering, host, token)
    application = web.Application(middlewares=[site.guard], client_max_size=predict.BODY_BYTES)
    application.cleanup_ctx.append(site.background)
    application.add_routes([
        web.get("/", site.home),
        web.get("/status", site.overview),
        web.get("/metrics", site.metrics),
        web.get("/healthz", site.health),
        web.get("/readyz", site.readiness),
        web.post("/predict", site.predict),
    ])  # fmt: skip
    return application


class _Site:
    def __init__(
        self, status: Status, answering: PredictionOptions, host: str, token: str | None
    ) -> None:
        self._status, self._answering, self._host, self._token = status, answering, host, token
        self._page, self._overview = page.assemble(), Overview(status)
        self._small = ThreadPoolExecutor(2, "http-small")
        self._large = ThreadPoolExecutor(1, "http-large")
        self._reports = ThreadPoolExecutor(1, "http-reports")
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(StatusCollector(status))
        prometheus.ProcessCollector(registry=self._registry)
        self._durations = prometheus.Histogram(
            "stream_nb_http_predict_duration_seconds", "Time to answer POST /predict.",
            buckets=(0.001, 0.0025, *LATENCY_BOUNDS), registry=self._registry,
        )  # fmt: skip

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
                access.check(request, self._host, self._token)
            response = await handler(request)
        except Refusal as refusal:
            response = _json(refusal.body, refusal.status)
            if refusal.status == HTTPStatus.UNAUTHORIZED:
                if request.path == "/":  # the page holds no data, and asks for the token
                    response = await self.home(request)
                    response.set_status(refusal.status)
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
        return _probe(None if self._status.caught_up else "catching up")

    async def predict(self, request: web.Request) -> web.Response:
        answering = predict.as_asked(self._answering, request.query.items())
        body = await _read(request)
        pool = self._small if len(body) <= _SMALL_BODY else self._large
        with self._durations.time():
            work = pool.submit(predict.answer, self._status.model, answering, body)
            answer = await asyncio.wrap_future(work)
        return web.Response(body=answer, content_type="application/json")


async def _read(request: web.Request) -> bytes:
    too_large = Refusal(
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
        raise Refusal(HTTPStatus.BAD_REQUEST, "bad_body", message) from None
    except TimeoutError:
        message = f"the body did not arrive within {BODY_SECONDS:g} seconds"
        raise Refusal(HTTPStatus.REQUEST_TIMEOUT, "too_slow", message) from None


def _json(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value) + b"\n"
    return web.Response(body=body, status=status, content_type="application/json")


def _probe(failure: str | None) -> web.Response:
    return web.Response(text=f"{failure or 'ok'}\n", status=503 if failure else 200)
