"""The API's end of a process's control socket."""

import asyncio
import itertools
import json
from http import HTTPStatus

import zmq
import zmq.asyncio
from starlette.exceptions import HTTPException

from doastream.service.addresses import CONTROLS, Link
from doastream.service.messages.control import PATIENCE_S, Verb
from doastream.service.processes.sockets import Sockets


class Control:
    """Asks one question at a time, so that no crowd of HTTP clients can keep a process from its work."""

    def __init__(self, sockets: Sockets, link: Link, process: str) -> None:
        self._process = process
        # With IMMEDIATE a question to a dead process fails at once, and does not wait for its successor.
        self._plain = sockets.open(zmq.DEALER, immediate=1, sndhwm=4, maxmsgsize=-1)
        self._socket = zmq.asyncio.Socket.from_socket(sockets.connect(self._plain, link.endpoint(CONTROLS[process])))
        self._turn = asyncio.Lock()
        self._tickets = itertools.count()

    async def ask(self, verb: Verb, stream: str = "", body: bytes = b"") -> bytes:
        """Return the answer's JSON, or raise the refusal."""
        ticket = b"%d" % next(self._tickets)
        try:
            async with asyncio.timeout(PATIENCE_S), self._turn:
                await self._socket.send_multipart([ticket, verb.encode(), stream.encode(), body], zmq.NOBLOCK)
                while (reply := await self._socket.recv_multipart())[0] != ticket:
                    pass  # The late answer to a question that was given up.
        except zmq.Again:
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, f"the {self._process} is down") from None
        except TimeoutError:
            detail = f"the {self._process} has not answered in {PATIENCE_S:g} s, and may yet act on the request"
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, detail) from None
        if (status := int(reply[1])) != HTTPStatus.OK:
            raise HTTPException(status, json.loads(reply[2]))
        return reply[2]
