"""Lets viewers share the worker's diagnostics, so that ten pages cost it no more than one."""

import asyncio
import re
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

SHARED_S = 0.5
_COSTLY = re.compile(r"/v1/streams/[^/]+/(spectrum|coupling|channels|tracks)")
_MAY_BE_OLD = re.compile(r"max-age=[1-9]")


class Sharing:
    """Only a request that says `Cache-Control: max-age=N` is given an answer that was made for another."""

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
