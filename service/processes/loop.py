"""The main loop that ingest and the worker share: warm up, wait on sockets, and answer the API between jobs."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any

import zmq
from pydantic import BaseModel, ValidationError

from doastream.service.messages.control import Verb, problems_json
from doastream.service.multipart import READABLE, Socket
from doastream.service.processes.lifeline import Lifeline

log = logging.getLogger(__name__)

Handler = Callable[[str, bytes], BaseModel | bytes | None]  # Takes a stream id and a JSON body.
WarmUp = Callable[[], None]

IDLE_MS = 100
WARMING_MS = 10
LOAD_PERIOD_S = 1.0


class Loop:
    def __init__(self, lifeline: Lifeline, control: Socket, handlers: Mapping[Verb, Handler], warm_up: WarmUp) -> None:
        self.warm = False
        self._lifeline, self._control, self._handlers = lifeline, control, handlers
        self._started_ns = time.time_ns()
        self._load, self._waited_s, self._period_start_s = 0.0, 0.0, time.monotonic()
        self._asked = False
        # Compiling can take a minute, and the process must say so in the meantime.
        self._warming: Future[None] = Future()
        threading.Thread(target=self._warm_up, args=(warm_up,), daemon=True).start()

    def wait(self, wanted: Sequence[tuple[Socket, int]], busy: bool = False) -> dict[object, int]:
        """Return the sockets that are ready. If the caller is `busy` with other work, do not wait for one."""
        if self._asked:  # Only now, so that the answer reflects whatever arrived together with the question.
            self._answer()
        self._lifeline.beat()
        if not self.warm and self._warming.done():
            self._warming.result()
            self.warm = True
            return {}
        before_s = time.monotonic()
        timeout_ms = 0 if busy else IDLE_MS if self.warm else WARMING_MS
        events: dict[object, int] = dict(zmq.zmq_poll([(self._control, READABLE), *wanted], timeout_ms))
        now_s = time.monotonic()
        self._waited_s += now_s - before_s
        if (period_s := now_s - self._period_start_s) > LOAD_PERIOD_S:
            self._load, self._waited_s, self._period_start_s = 1 - self._waited_s / period_s, 0.0, now_s
        self._asked = self._control in events
        return events

    def vitals(self) -> dict[str, Any]:
        return {"pid": os.getpid(), "started_ns": self._started_ns, "load": round(max(self._load, 0.0), 3)}

    def _warm_up(self, warm_up: WarmUp) -> None:
        try:
            warm_up()
        except Exception as error:
            self._warming.set_exception(error)
        else:
            self._warming.set_result(None)

    def _answer(self) -> None:
        self._asked = False
        peer, ticket, *request = self._control.recv_multipart()
        try:
            status, reply = self._handle(*request)
        except Exception as error:
            status, reply = _refusal(error)
        self._control.send_multipart([peer, ticket, b"%d" % status, reply])

    def _handle(self, verb_name: bytes, stream: bytes, body: bytes) -> tuple[HTTPStatus, bytes]:
        verb = Verb(verb_name.decode())
        answer = self._handlers[verb](stream.decode(), body)
        return HTTPStatus.OK, answer.model_dump_json().encode() if isinstance(answer, BaseModel) else answer or b""


def _refusal(error: Exception) -> tuple[HTTPStatus, bytes]:
    if isinstance(error, KeyError):
        return HTTPStatus.NOT_FOUND, b'"no such stream"'
    if isinstance(error, ValidationError):
        return HTTPStatus.UNPROCESSABLE_ENTITY, problems_json(error.errors(), "body")
    if isinstance(error, ValueError | RecursionError):
        problem = {"loc": [], "msg": str(error), "type": "value_error"}
        return HTTPStatus.UNPROCESSABLE_ENTITY, problems_json([problem], "body")
    log.error("A request failed", exc_info=error)
    return HTTPStatus.INTERNAL_SERVER_ERROR, json.dumps(repr(error)).encode()
