"""Decides who may use the API, before any route sees the request."""

import hmac
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from doastream.service.settings import ServiceSettings

MAX_BODY_BYTES = 2**20
GUARDED = ("/v1", "/metrics")  # The rest is the page, the manual and the health checks, which hold no data.


class Guard:
    def __init__(self, app: ASGIApp, settings: ServiceSettings) -> None:
        self._app, self._token, self._trusted_network = app, settings.token, settings.trusted_network

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].startswith(GUARDED) and (refusal := self._refusal(scope)):
            status, detail = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
            await JSONResponse({"detail": detail}, status, challenge)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[HTTPStatus, str] | None:
        headers, writing = Headers(scope=scope), scope["method"] not in ("GET", "HEAD")
        if self._token:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if not (hmac.compare_digest(token.encode(), self._token.encode()) and scheme.lower() == "bearer"):
                return HTTPStatus.UNAUTHORIZED, "send the service's token, as `Authorization: Bearer TOKEN`"
        else:
            host = headers.get("host", "")
            # A browser names the page behind each write. A foreign page can also point its own name at this machine.
            origin = headers.get("origin") if writing else None
            if origin and origin.partition("://")[2] != host:
                return HTTPStatus.FORBIDDEN, "a page from another origin cannot change the service"
            if (origin or not self._trusted_network) and _could_be_foreign(host):
                return HTTPStatus.FORBIDDEN, "use the service's IP address or localhost, or give it a --token"
        return _body_refusal(headers) if writing else None


def _body_refusal(headers: Headers) -> tuple[HTTPStatus, str] | None:
    if "transfer-encoding" in headers:
        return HTTPStatus.LENGTH_REQUIRED, "send the body with a Content-Length"
    if (length := int(headers.get("content-length", 0))) > MAX_BODY_BYTES:
        return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a body holds at most {MAX_BODY_BYTES} bytes"
    if length and "json" not in headers.get("content-type", ""):
        return HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the body with `Content-Type: application/json`"
    return None


def _could_be_foreign(host: str) -> bool:
    """Tell whether a Host header holds a name that the public DNS could answer."""
    name = host.partition(":")[0]
    return "." in name and not name.replace(".", "").isdigit()
