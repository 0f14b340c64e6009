"""Who may ask."""

import hmac
from http import HTTPStatus
from urllib.parse import urlsplit

from aiohttp import web

from stream_nb.web.address import is_loopback
from stream_nb.web.refusal import Refusal


def check(request: web.Request, host: str, token: str | None) -> None:
    """Refuse a request without the token or, where there is none, one sent for another site."""
    if token is not None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        offered = given.strip().encode(errors="replace")
        if scheme.lower() != "bearer" or not hmac.compare_digest(offered, token.encode()):
            message = "send the value of --http-token in the header Authorization: Bearer TOKEN"
            raise Refusal(HTTPStatus.UNAUTHORIZED, "unauthorized", message)
        return
    # A web page can point its own name at 127.0.0.1, but its requests still carry that name.
    for url in (f"//{request.headers.get('Host', 'localhost')}", request.headers.get("Origin")):
        if url is not None and not _is_local(url, host):
            message = "without --http-token, only requests to and from localhost are answered"
            raise Refusal(HTTPStatus.FORBIDDEN, "not_local", message)


def _is_local(url: str, host: str) -> bool:
    try:
        named = urlsplit(url).hostname or ""
    except ValueError:
        return False
    return named == host.lower() or is_loopback(named)
