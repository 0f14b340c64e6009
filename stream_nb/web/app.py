"""The routes. Work that waits for the model leaves the event loop, so probes always answer."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import prometheus_client as prometheus
from aiohttp import web

from stream_nb.jobs.teach import Teacher
from stream_nb.service.status import LATENCY_BOUNDS, Status
from stream_nb.settings import PredictionOptions
from stream_nb.state import ModelState
from stream_nb.web import learn, predict
from stream_nb.web.metrics import StatusCollector
from stream_nb.web.monitoring import MonitoringRoutes, check_same_origin, json_response
from stream_nb.web.overview import Overview, assemble_page
from stream_nb.web.requests import BODY_BYTES, RequestError

BODY_SECONDS = 30.0
_SMALL_BODY = 4096  # bytes; larger requests queue apart, so that small ones never wait for them


class Routes(MonitoringRoutes):
    def __init__(
        self,
        state: ModelState,
        status: Status,
        options: PredictionOptions,
        host: str,
        token: str | None,
        teacher: Teacher | None,
    ) -> None:
        super().__init__(status, StatusCollector(state, status), host, token)
        self._state, self._options, self._teacher = state, options, teacher
        self._page, self._overview = assemble_page(), Overview(state, status, bool(teacher))
        self._small = ThreadPoolExecutor(2, "http-small")
        self._large = ThreadPoolExecutor(1, "http-large")
        self._writes = ThreadPoolExecutor(1, "http-learn")
        self._durations = prometheus.Histogram(
            "stream_nb_http_predict_duration_seconds",
            "Time to answer POST /predict.",
            buckets=(0.001, 0.0025, *LATENCY_BOUNDS),
            registry=self._registry,
        )

    def application(self) -> web.Application:
        application = super().application()
        application.cleanup_ctx.append(self.background)
        application.router.add_get("/status", self.overview)
        application.router.add_post("/predict", self.predict)
        application.router.add_post("/learn", self.learn)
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
        for pool in (self._small, self._large, self._writes, self._reports):
            pool.shutdown(cancel_futures=True)

    async def home(self, _: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": self._page.policy}
        return web.Response(text=self._page.html, content_type="text/html", headers=headers)

    async def overview(self, request: web.Request) -> web.Response:
        work = self._reports.submit(self._overview.describe, request.query.get("find", ""))
        return json_response(await asyncio.wrap_future(work))

    async def predict(self, request: web.Request) -> web.Response:
        options = predict.with_query(self._options, request.query.items())
        body = await _read(request)
        pool = self._small if len(body) <= _SMALL_BODY else self._large
        with self._durations.time():
            work = pool.submit(predict.answer, self._state, options, body)
            answer = await asyncio.wrap_future(work)
        return web.Response(body=answer, content_type="application/json")

    async def learn(self, request: web.Request) -> web.Response:
        if not self._teacher:
            message = "this service takes no labeled records over HTTP: start it with --http-learn"
            raise RequestError(HTTPStatus.NOT_FOUND, "not_found", message)
        check_same_origin(request)
        key, body = learn.key_field(request.query), await _read(request)
        if refusal := learn.refusal(self._state, self._status):
            raise refusal
        work = self._writes.submit(learn.write, self._teacher, body, key, time.monotonic())
        return json_response(await asyncio.wrap_future(work))


async def _read(request: web.Request) -> bytes:
    too_large = RequestError(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        "too_large",
        f"the body is larger than {BODY_BYTES >> 20} MiB: send less at a time",
    )
    if (request.content_length or 0) > BODY_BYTES:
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
