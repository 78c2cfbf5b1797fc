"""What ties a process to whoever runs it: stop signals, heartbeats for the supervisor, and a watchdog."""

import contextlib
import faulthandler
import fcntl
import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from typing import NoReturn

log = logging.getLogger(__name__)

BEAT_S = 0.25
STOP_GRACE_S = 5.0

ALIVE, READY, FAILED = b".", b"+", b"!"  # What a child tells its supervisor. The reason follows FAILED.


class Lifeline:
    def __init__(self, hang_timeout_s: float, supervisor: socket.socket | None = None) -> None:
        self.stopping, self.supervised = False, supervisor is not None
        self.hang_timeout_s, self._supervisor = hang_timeout_s, supervisor
        self._next_beat_s, self._announced = 0.0, False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)
        if supervisor:
            _continue_when_closed(supervisor)
            threading.Thread(target=self._follow_supervisor_out, args=(supervisor,), daemon=True).start()

    def beat(self) -> None:
        """Show that the main loop turns. Cheap enough to call on every turn."""
        if (now_s := time.monotonic()) >= self._next_beat_s:
            self._next_beat_s = now_s + BEAT_S
            # This prints where the process hung and exits, even while compiled code holds the interpreter's lock.
            faulthandler.dump_traceback_later(self.hang_timeout_s, exit=True)
            self._tell(ALIVE)

    def announce(self, text: str) -> None:
        """Say, the first time only, that the process is ready."""
        if not self._announced:
            self._announced = True
            gc.freeze()  # Searching the libraries' many objects for garbage would stall a window now and then.
            self._tell(READY)
            if not self.supervised:
                log.info("%s", text)

    def give_up(self, reason: str) -> NoReturn:
        """End the process at once, and show where each of its threads is."""
        log.error("Giving up: %s", reason)
        faulthandler.dump_traceback()
        self._tell(FAILED + reason.encode())
        os._exit(1)

    def _tell(self, news: bytes) -> None:
        if self._supervisor:
            with contextlib.suppress(OSError):
                self._supervisor.send(news, socket.MSG_DONTWAIT)

    def _stop(self, *_: object) -> None:
        self.stopping = True

    def _follow_supervisor_out(self, supervisor: socket.socket) -> None:
        """The kernel closes the socket however the supervisor ends, so no child outlives it."""
        with contextlib.suppress(OSError):
            supervisor.recv(1)
        self._stop()
        time.sleep(STOP_GRACE_S)
        os._exit(1)


def _continue_when_closed(supervisor: socket.socket) -> None:
    """Have the kernel send SIGCONT, or a process that was frozen with SIGSTOP would never see its supervisor go."""
    if sys.platform == "linux":
        fcntl.fcntl(supervisor, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(supervisor, fcntl.F_SETSIG, signal.SIGCONT)
        fcntl.fcntl(supervisor, fcntl.F_SETFL, os.O_ASYNC)
