"""The API's end of a process's control socket."""

import asyncio
import contextlib
import itertools
import json
import time
from http import HTTPStatus
from weakref import WeakValueDictionary

import zmq
import zmq.asyncio
from starlette.exceptions import HTTPException

from doastream.service.addresses import CONTROLS, Link
from doastream.service.messages.control import PATIENCE_S, PROMPT, STREAM_PATIENCE_S, Verb
from doastream.service.pipeline.settings import parent_stream
from doastream.service.runtime.sockets import Sockets

RECHECK_S = 0.2  # The patience with a process that is known to hang.


class Control:
    """Asks one question at a time about each stream, so that no crowd of HTTP clients can keep a process from its work.

    Questions that wait for a slow stream hold up neither those about other streams nor the status.
    """

    def __init__(self, sockets: Sockets, link: Link, process: str) -> None:
        self._process = process
        # With IMMEDIATE a question to a dead process fails at once, and does not wait for its successor.
        self._plain = sockets.open(zmq.DEALER, immediate=1, maxmsgsize=-1)
        self._socket = zmq.asyncio.Socket.from_socket(sockets.connect(self._plain, link.endpoint(CONTROLS[process])))
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._tickets = itertools.count()
        self._awaited: dict[bytes, asyncio.Future[list[bytes]]] = {}  # By ticket.
        self._listening: asyncio.Task[None] | None = None
        self._heard_s = 0.0
        self._hung = False

    async def ask(self, verb: Verb, stream: str = "", body: bytes = b"") -> bytes:
        """Return the answer's JSON, or raise the refusal."""
        self._listening = self._listening or asyncio.create_task(self._listen())
        try:
            if verb in PROMPT:
                status, answer = await self._ask_promptly(verb, stream, body)
            else:
                status, answer = await self._ask_patiently(verb, stream, body)
        except zmq.Again:
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, f"the {self._process} is down") from None
        except TimeoutError:
            detail = f"the {self._process} has not answered in time, and may yet act on the request"
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, detail) from None
        if int(status) != HTTPStatus.OK:
            raise HTTPException(int(status), json.loads(answer))
        return answer

    async def _ask_promptly(self, verb: Verb, stream: str = "", body: bytes = b"") -> list[bytes]:
        asked_s = time.monotonic()
        try:
            async with asyncio.timeout(RECHECK_S if self._hung else PATIENCE_S):
                return await self._exchange("", verb, stream, body)
        except TimeoutError:
            self._hung = self._heard_s < asked_s
            raise

    async def _ask_patiently(self, verb: Verb, stream: str, body: bytes) -> list[bytes]:
        """Wait for the stream's window to be done, but only while the process still gives its status."""
        if self._hung:
            await self._ask_promptly(Verb.STATUS)
        exchange = asyncio.create_task(self._exchange(parent_stream(stream), verb, stream, body))
        try:
            async with asyncio.timeout(STREAM_PATIENCE_S):
                while not (await asyncio.wait([exchange], timeout=PATIENCE_S))[0]:
                    await self._ask_promptly(Verb.STATUS)
        except (TimeoutError, zmq.Again):
            if not exchange.done():
                raise TimeoutError from None
        finally:
            exchange.cancel()
        return exchange.result()

    async def _exchange(self, queue: str, verb: Verb, stream: str, body: bytes) -> list[bytes]:
        async with self._turns.setdefault(queue, asyncio.Lock()):
            ticket = b"%d" % next(self._tickets)
            self._awaited[ticket] = asyncio.get_running_loop().create_future()
            try:
                await self._socket.send_multipart([ticket, verb.encode(), stream.encode(), body], zmq.NOBLOCK)
                return await self._awaited[ticket]
            finally:
                del self._awaited[ticket]

    async def _listen(self) -> None:
        while True:
            ticket, *reply = await self._socket.recv_multipart()
            self._heard_s, self._hung = time.monotonic(), False
            with contextlib.suppress(KeyError, asyncio.InvalidStateError):  # The question was given up.
                self._awaited[ticket].set_result(reply)
