"""The main loop that ingest and the worker share: warm up, wait on sockets, and answer the API between jobs."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from http import HTTPStatus
from typing import Any

import zmq
from pydantic import BaseModel, ValidationError

from doastream.service.messages.control import DIAGNOSTICS, PROMPT, Verb, problems_json
from doastream.service.multipart import READABLE, Socket
from doastream.service.pipeline.settings import parent_stream
from doastream.service.runtime.lifeline import Lifeline
from doastream.service.runtime.relay import Action, Relay

log = logging.getLogger(__name__)

Answer = BaseModel | bytes | None
Handler = Callable[[str, bytes], Answer]  # Takes a stream id and a JSON body.

IDLE_MS = 100
WARMING_MS = 10
LOAD_PERIOD_S = 1.0
LAST_JOBS_S = 3.0  # For slow jobs to end at a stop, within the supervisor's patience.


class Loop:
    """The key of each job in `relay` is the id of its stream, which sub-bands share."""

    def __init__(self, lifeline: Lifeline, control: Socket, handlers: Mapping[Verb, Handler], warm_up: Action) -> None:
        self.warm = False
        self.relay = Relay()
        self._lifeline, self._control, self._handlers = lifeline, control, handlers
        self._started_ns = time.time_ns()
        self._load, self._waited_s, self._period_start_s = 0.0, 0.0, time.monotonic()
        self._asked = False
        self._watched_s = time.monotonic()
        self._shares_s: dict[tuple[str, float], float] = {}  # By each slow job's key and start.
        # Compiling can take a minute, and the process must say so in the meantime.
        self._warming: Future[None] = Future()
        threading.Thread(target=self._warm_up, args=(warm_up,), daemon=True).start()

    def run(self, turn: Action) -> None:
        """Call `turn`, which must call `wait`, until the process is told to stop."""

        def loop() -> None:
            while not self._lifeline.stopping:
                self.relay.catch_up()
                if self._asked:  # Only now, so that the answer reflects whatever arrived together with the question.
                    self._take_question()
                turn()
            deadline_s = time.monotonic() + LAST_JOBS_S
            while self.relay.busy and time.monotonic() < deadline_s:
                zmq.zmq_poll([(self.relay.bell, READABLE)], IDLE_MS)
                self.relay.catch_up()

        self.relay.drive(loop, self._watch_slow_jobs)

    def wait(
        self, wanted: Sequence[tuple[Socket, int]], busy: bool = False, held_up: bool = False
    ) -> dict[object, int]:
        """Return the sockets that are ready.

        Args:
            busy: The caller has other work, so do not wait.
            held_up: The caller takes no input until a slow job ends, so the wait counts as load.
        """
        self._lifeline.beat()
        if not self.warm and self._warming.done():
            self._warming.result()
            self.warm = True
            return {}
        before_s = time.monotonic()
        timeout_ms = 0 if busy else IDLE_MS if self.warm else WARMING_MS
        bell = [(self.relay.bell, READABLE)] if self.relay.busy else []
        events: dict[object, int] = dict(zmq.zmq_poll([(self._control, READABLE), *wanted, *bell], timeout_ms))
        now_s = time.monotonic()
        self._waited_s += 0 if held_up else now_s - before_s
        if (period_s := now_s - self._period_start_s) > LOAD_PERIOD_S:
            self._load, self._waited_s, self._period_start_s = 1 - self._waited_s / period_s, 0.0, now_s
        self._asked = self._control in events
        return events

    def vitals(self) -> dict[str, Any]:
        return {"pid": os.getpid(), "started_ns": self._started_ns, "load": round(max(self._load, 0.0), 3)}

    def _watch_slow_jobs(self) -> None:
        """The loop goes on beside a job that hangs, so its heartbeat would not show that.

        Slow jobs share the processor, so each is charged only its share of the time.
        """
        now_s, jobs = time.monotonic(), self.relay.busy.copy().items()
        elapsed_s, self._watched_s = now_s - self._watched_s, now_s
        self._shares_s = {job: self._shares_s.get(job, 0.0) + elapsed_s / len(jobs) for job in jobs}
        for (stream, _), share_s in self._shares_s.items():
            if share_s > self._lifeline.hang_timeout_s:
                self._lifeline.give_up(f"its work on stream {stream} hung")

    def _warm_up(self, warm_up: Action) -> None:
        try:
            warm_up()
        except Exception as error:
            self._warming.set_exception(error)
        else:
            self._warming.set_result(None)

    def _take_question(self) -> None:
        self._asked = False
        peer, ticket, *question = self._control.recv_multipart()
        reply = partial(self._reply, peer, ticket)
        try:
            verb_name, stream_id, body = question
            verb, stream = Verb(verb_name.decode()), stream_id.decode()
            handle, key = partial(self._handlers[verb], stream, body), parent_stream(stream)
        except (ValueError, KeyError) as error:
            reply(error)
            return
        if verb in PROMPT:
            reply(_attempt(handle))
        elif verb in DIAGNOSTICS:
            self.relay.when_free(key, lambda: self.relay.run(key, handle, reply))
        else:
            self.relay.when_free(key, lambda: reply(_attempt(handle)))

    def _reply(self, peer: bytes, ticket: bytes, answer: Answer | Exception) -> None:
        if isinstance(answer, Exception):
            status, body = _refusal(answer)
        else:
            status = HTTPStatus.OK
            body = answer.model_dump_json().encode() if isinstance(answer, BaseModel) else answer or b""
        self._control.send_multipart([peer, ticket, b"%d" % status, body])


def _attempt(handle: Callable[[], Answer]) -> Answer | Exception:
    try:
        return handle()
    except Exception as error:
        return error


def _refusal(error: Exception) -> tuple[HTTPStatus, bytes]:
    if isinstance(error, KeyError):
        return HTTPStatus.NOT_FOUND, b'"no such stream"'
    if isinstance(error, ValidationError):
        return HTTPStatus.UNPROCESSABLE_ENTITY, problems_json(error.errors(), "body")
    if isinstance(error, ValueError | RecursionError):
        problem = {"loc": [], "msg": str(error), "type": "value_error"}
        return HTTPStatus.UNPROCESSABLE_ENTITY, problems_json([problem], "body")
    if isinstance(error, OSError):  # Only the state folder raises these.
        return HTTPStatus.INSUFFICIENT_STORAGE, json.dumps(f"The change was refused: {error}").encode()
    log.error("A request failed", exc_info=error)
    return HTTPStatus.INTERNAL_SERVER_ERROR, json.dumps(repr(error)).encode()
