"""Ends the requests that are still open when the service stops."""

import asyncio
from http import HTTPStatus

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from doastream.service.api.fleet import Fleet

GRACE_S = 0.4  # An event stream ends by itself within this time.


class Stopping:
    """A request may be waiting for a worker that has already gone. Uvicorn would cancel it, and log a traceback."""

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
