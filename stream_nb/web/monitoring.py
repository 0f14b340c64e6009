"""The routes that every long-running command has, and who may use them."""

import asyncio
import hmac
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from urllib.parse import urlsplit

import msgspec
import prometheus_client as prometheus
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.registry import Collector

from stream_nb.service.status import Status
from stream_nb.web.requests import BODY_BYTES, RequestError
from stream_nb.web.server import is_loopback

_PROBES = ("/healthz", "/readyz")


class MonitoringRoutes:
    def __init__(self, status: Status, collector: Collector, host: str, token: str | None) -> None:
        self._status, self._host, self._token = status, host, token
        self._reports = ThreadPoolExecutor(1, "http-reports")
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(collector)
        prometheus.ProcessCollector(registry=self._registry)

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self.guard], client_max_size=BODY_BYTES)
        application.router.add_get("/", self.home)
        application.router.add_get("/metrics", self.metrics)
        application.router.add_get("/healthz", self.health)
        application.router.add_get("/readyz", self.readiness)
        return application

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in _PROBES:
                _check_access(request, self._host, self._token)
            response = await handler(request)
        except RequestError as refused:
            response = json_response(refused.body, refused.status)
            if refused.status == HTTPStatus.UNAUTHORIZED:
                if request.path == "/":  # the page holds no data, and asks for the token
                    response = await self.home(request)
                    response.set_status(refused.status)
                response.headers["WWW-Authenticate"] = "Bearer"
        except web.HTTPNotFound:
            response = json_response({"reason": "not_found", "error": "there is no such path"}, 404)
        except web.HTTPMethodNotAllowed as error:
            message = f"this path takes {error.headers['Allow']}"
            response = json_response({"reason": "wrong_method", "error": message}, error.status)
            response.headers["Allow"] = error.headers["Allow"]
        response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        response.headers.setdefault("Content-Security-Policy", "default-src 'none'")
        return response

    async def home(self, _: web.Request) -> web.Response:
        return web.Response(text="stream-nb: see /metrics, /healthz and /readyz\n")

    async def metrics(self, _: web.Request) -> web.Response:
        work = self._reports.submit(prometheus.generate_latest, self._registry)
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await asyncio.wrap_future(work), headers=headers)

    async def health(self, _: web.Request) -> web.Response:
        stuck = self._status.stuck()
        return _probe(f"stuck: {', '.join(stuck)}" if stuck else None)

    async def readiness(self, _: web.Request) -> web.Response:
        return _probe(self._status.why_not_ready())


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


def check_same_origin(request: web.Request) -> None:
    """Refuse what a browser sends for another page, even where a proxy has added the token.

    Over plain HTTP a browser sends no Sec-Fetch-Site, but names the page in Origin. Other clients
    send neither.
    """
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    own_origin = origin is None or origin.partition("://")[2].lower() == request.host.lower()
    if not (site == "same-origin" if site else own_origin):
        message = "of all web pages, only the service's own may send this"
        raise RequestError(HTTPStatus.FORBIDDEN, "cross_origin", message)


def _is_local(url: str, host: str) -> bool:
    try:
        named = urlsplit(url).hostname or ""
    except ValueError:
        return False
    return named == host.lower() or is_loopback(named)


def json_response(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value) + b"\n"
    return web.Response(body=body, status=status, content_type="application/json")


def _probe(failure: str | None) -> web.Response:
    return web.Response(text=f"{failure or 'ok'}\n", status=503 if failure else 200)
