"""Starts the three processes, restarts any that dies or hangs, and takes them all down with it."""

import contextlib
import logging
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from types import TracebackType
from typing import Self

from doastream.service.runtime.lifeline import BEAT_S, FAILED, READY, STOP_GRACE_S
from doastream.service.runtime.start import MODULES, ONE_THREAD
from doastream.service.settings import ServiceSettings

log = logging.getLogger(__name__)

FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 0.1, 10.0
STEADY_S = 10.0  # A child that ran this long was not crashing on start, so its back-off begins again.
MOST_FALSE_STARTS = 5  # Of one process, before the service has ever been ready.
IMPORT_S = 60.0  # Allowed before the first heartbeat.


class Child:
    """One run of one process."""

    def __init__(self, name: str, settings: ServiceSettings) -> None:
        self.name, self.ready, self.failure = name, False, ""
        self.started_s = time.monotonic()
        self._hang_timeout_s = settings.hang_timeout_s
        self._deadline_s = self.started_s + IMPORT_S
        self.socket, far_end = socket.socketpair()
        with far_end:
            # Its own group keeps Ctrl-C for the supervisor. -P keeps the user's folder off the import path.
            command = [sys.executable, "-P", "-m", "doastream.service.runtime", name]
            environment = os.environ | ONE_THREAD
            self.process = subprocess.Popen(command, stdin=far_end.fileno(), env=environment, process_group=0)
        with contextlib.suppress(ConnectionError):  # An early death is found like any other.
            self.socket.sendall(settings.model_dump_json().encode() + b"\n")

    def ending(self) -> str | None:
        """Read the child's news. If it has died or hung, reap it and say how it ended."""
        try:
            news = self.socket.recv(1 << 16, socket.MSG_DONTWAIT)
        except BlockingIOError:
            if time.monotonic() < self._deadline_s:
                return None
            self.reap(0)
            return "hung"
        except ConnectionError:
            news = b""
        if not news:
            code = self.reap(STOP_GRACE_S)
            return self.failure or _describe_exit(code)
        beats, _, failure = news.partition(FAILED)
        self.ready |= READY in beats
        self.failure += failure.decode(errors="replace")
        # The child's own watchdog goes first, because it can say where the child hung.
        self._deadline_s = time.monotonic() + self._hang_timeout_s + 1
        return None

    def reap(self, patience_s: float) -> int:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience_s)
        self.process.kill()
        self.socket.close()
        return self.process.wait()


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    cause = ", as when the machine runs out of memory" if -code == signal.SIGKILL else ""
    return f"was killed by signal {-code} ({signal.strsignal(-code)}){cause}"


def _log_restart(child: Child, ending: str) -> None:
    log.error("Restarting the %s process: %s", child.name, ending if child.failure else f"it {ending}")


class Supervisor:
    """A running service. Entering returns once it can answer a block; leaving stops it."""

    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self._children: dict[str, Child] = {}
        self._due_s = dict.fromkeys(MODULES, 0.0)  # When to start each process that is not running.
        self._backoff_s = dict.fromkeys(MODULES, FIRST_BACKOFF_S)
        self._stopping = threading.Event()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            if self.settings.link is None:
                folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="doastream-"))
                self.settings = self.settings.model_copy(update={"link": f"ipc://{folder}"})
            cleanup.callback(self._stop_children)
            self._wait_until_ready()
            watcher = threading.Thread(target=self._watch, daemon=True)
            watcher.start()
            cleanup.callback(watcher.join)
            cleanup.callback(self._stopping.set)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._cleanup.close()

    def _wait_until_ready(self) -> None:
        false_starts: Counter[str] = Counter()
        while not ((api := self._children.get("api")) and api.ready):
            for child, ending in self._turn():
                if child.process.returncode > 0:  # Starting it again would only fail again.
                    raise OSError(child.failure or f"the {child.name} process {ending} before the service was ready")
                false_starts[child.name] += 1
                if false_starts[child.name] == MOST_FALSE_STARTS:
                    raise OSError(f"the {child.name} process did not start in {MOST_FALSE_STARTS} tries: it {ending}")
                _log_restart(child, ending)

    def _watch(self) -> None:
        while not self._stopping.is_set():
            for child, ending in self._turn():
                _log_restart(child, ending)

    def _turn(self) -> list[tuple[Child, str]]:
        """Start what is due, wait briefly for news, and return the children that have ended."""
        for name in [name for name, due_s in self._due_s.items() if due_s <= time.monotonic()]:
            try:
                self._children[name] = Child(name, self.settings)
                del self._due_s[name]
            except OSError as error:  # The machine is out of memory or processes, perhaps not for long.
                log.error("Cannot start the %s process: %s", name, error)
                self._back_off(name)
        select.select([child.socket for child in self._children.values()], [], [], BEAT_S)
        ended = [(child, ending) for child in self._children.values() if (ending := child.ending())]
        for child, _ in ended:
            del self._children[child.name]
            if time.monotonic() - child.started_s > STEADY_S:
                self._backoff_s[child.name] = FIRST_BACKOFF_S
            self._back_off(child.name)
        return ended

    def _back_off(self, name: str) -> None:
        self._due_s[name] = time.monotonic() + self._backoff_s[name]
        self._backoff_s[name] = min(2 * self._backoff_s[name], LONGEST_BACKOFF_S)

    def _stop_children(self) -> None:
        for child in self._children.values():
            child.process.terminate()
        deadline_s = time.monotonic() + STOP_GRACE_S
        for child in self._children.values():
            child.reap(deadline_s - time.monotonic())
