"""Keeps a main loop turning while one of its jobs is slow, at no cost to the quick ones.

No job's time is known beforehand, and handing each to a thread would add to every delay. So a job runs on the loop's
own thread. If it lasts, it keeps that thread, and a new one carries the loop on.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")
Action = Callable[[], None]

SLOW_S = 0.02  # A job holds up the loop for one to two times this, which is far less than the default `max_delay_s`.


class _Job(NamedTuple):
    key: str
    started_s: float


class _Overtaken(BaseException):
    """Ends the thread of a slow job, whose loop has gone on without it."""


class Relay:
    """Only jobs run side by side. All else runs on the loop, and must leave alone what a busy key's job is using."""

    def __init__(self) -> None:
        self.busy: dict[str, float] = {}  # The keys of the slow jobs, each with its start on the monotonic clock.
        self.bell, self._clapper = os.pipe()  # Holds a byte for each slow job that has ended.
        self._job: _Job | None = None  # The one that the loop's thread is in.
        self._lock = threading.Lock()
        self._ended: deque[tuple[str, Action]] = deque()
        self._waiting: list[tuple[str, Action]] = []

    def drive(self, loop: Action, watch: Action) -> None:
        """Run `loop` until it returns. It is called afresh on each new thread. `watch` is called now and then."""
        done, errors = threading.Event(), list[BaseException]()

        def carry() -> None:
            try:
                loop()
            except _Overtaken:
                return
            except BaseException as error:
                errors.append(error)
            done.set()

        threading.Thread(target=carry, daemon=True).start()
        while not done.wait(SLOW_S):
            watch()
            with self._lock:
                if (job := self._job) and time.monotonic() - job.started_s > SLOW_S:
                    self._job, self.busy[job.key] = None, job.started_s
                    threading.Thread(target=carry, daemon=True).start()
        if errors:
            raise errors[0]

    def run(self, key: str, job: Callable[[], Result], then: Callable[[Result | Exception], None]) -> None:
        """Run a job, and give its result or error to `then` on the loop. After a slow job this never returns."""
        self._job = own = _Job(key, time.monotonic())
        outcome: Result | Exception
        try:
            outcome = job()
        except Exception as error:
            outcome = error
        with self._lock:
            if self._job is not own:
                self._ended.append((key, partial(then, outcome)))
                os.write(self._clapper, b".")
                raise _Overtaken
            self._job = None
        then(outcome)

    def when_free(self, key: str, action: Action) -> None:
        """Do something now or, if the key is busy, before its next job."""
        if key in self.busy:
            self._waiting.append((key, action))
        else:
            action()

    def catch_up(self) -> None:
        """Finish the slow jobs that have ended, and do what waited for them. Call this on each turn of the loop."""
        while self._ended:
            with self._lock:
                key, then = self._ended.popleft()
                os.read(self.bell, 1)
            del self.busy[key]
            then()
        while self._waiting and (due := next((entry for entry in self._waiting if entry[0] not in self.busy), None)):
            self._waiting.remove(due)
            due[1]()
