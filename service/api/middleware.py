"""What a request passes before any route sees it: the guard, the end of the service, and shared answers."""

import asyncio
import hmac
import re
import time
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from doastream.service.api.fleet import Fleet
from doastream.service.settings import ServiceSettings

MAX_BODY_BYTES = 2**20
GUARDED = ("/v1", "/metrics")  # The rest is the page, the manual and the health checks, which hold no data.
GRACE_S = 0.4  # An event stream ends by itself within this time.
SHARED_S = 0.5
_COSTLY = re.compile(r"/v1/streams/[^/]+/(spectrum|coupling|channels|tracks)")
_MAY_BE_OLD = re.compile(r"max-age=[1-9]")


class Guard:
    """Decides who may use the API."""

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


class Stopping:
    """Ends the requests that are still open when the service stops.

    One may be waiting for a worker that has already gone. Uvicorn would cancel it, and log a traceback.
    """

    def __init__(self, app: ASGIApp, fleet: Fleet) -> None:
        self._app, self._fleet = app, fleet

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        loop, answering = asyncio.get_running_loop(), False
        checking: asyncio.TimerHandle

        async def answer(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        def check() -> None:
            nonlocal checking
            if self._fleet.stopping:
                deadline.reschedule(loop.time() + GRACE_S)
            else:
                checking = loop.call_later(GRACE_S, check)

        checking = loop.call_later(GRACE_S, check)
        try:
            async with asyncio.timeout(None) as deadline:
                await self._app(scope, receive, answer)
        except TimeoutError:
            if not deadline.expired():
                raise
            if not answering:
                refusal = JSONResponse({"detail": "the service is stopping"}, HTTPStatus.SERVICE_UNAVAILABLE)
                await refusal(scope, receive, send)
        finally:
            checking.cancel()


class Sharing:
    """Lets viewers share the worker's diagnostics, so that ten pages cost it no more than one.

    Only a request that says `Cache-Control: max-age=N` is given an answer that was made for another.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._answers: dict[str, tuple[float, asyncio.Task[list[Message]]]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (
            scope.get("method") == "GET"
            and _COSTLY.fullmatch(path := scope["path"])
            and _MAY_BE_OLD.search(Headers(scope=scope).get("cache-control", ""))
        ):
            await self._app(scope, receive, send)
            return
        now_s = time.monotonic()
        self._answers = {
            kept: (asked_s, answer)
            for kept, (asked_s, answer) in self._answers.items()
            if now_s - asked_s < SHARED_S or not answer.done()
        }
        if path not in self._answers:
            self._answers[path] = now_s, asyncio.create_task(self._answer(scope, receive))
        for message in await asyncio.shield(self._answers[path][1]):
            await send(message)

    async def _answer(self, scope: Scope, receive: Receive) -> list[Message]:
        messages: list[Message] = []

        async def keep(message: Message) -> None:
            messages.append(message)

        await self._app(scope, receive, keep)
        return messages
