"""Keeps a bridge running while its radio comes and goes, and keeps its log true to what is happening."""

import logging
import math
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NoReturn

from msgspec.structs import replace

from doastream.clients.files.recording import Segment
from doastream.service.messages.block import Block

RETRY_S = 0.5
SILENCE_S = 5.0
STALL_S = 1.0  # Longer than most radios can hold their samples.
REPEAT_S = 30.0
RESUME_S = 2.0  # Between two lines that say "receiving", so that a radio which flickers cannot flood the log.
_WATCH_S = 0.1

_log = logging.getLogger(__name__)


class RadioLost(Exception):
    """The radio went away or was never there, and may come back."""


class Relay:
    """Passes a radio's samples on. It says "receiving" only once some have gone out, and always says when they stop."""

    def __init__(self, send: Callable[[Block], None], stream: str, radio: str) -> None:
        self.description = "samples"  # Of what is being received.
        self.silence_s = SILENCE_S  # Longer for a radio whose frames take time to fill.
        self.silence_advice = "check the radio"
        self.counts: Counter[str] = Counter()  # Of what was skipped or went wrong, by its name in the log.
        self._send, self._stream, self._radio = send, stream, radio
        self._last: Block | None = None  # The newest of the run in progress.
        self._sending_since: float | None = None
        self._explained_at = time.monotonic()  # When samples last went out, or a reason was given why none do.
        self._receiving, self._resumed_at = False, -math.inf
        self._said_at: dict[str, float] = {}
        self._said_counts: dict[str, tuple[int, float]] = {}  # The total, and when it was said.
        self._lock = threading.RLock()

    def keep_connected(self, connection: Callable[[], NoReturn]) -> NoReturn:
        """Run one connection after another. Any error but `RadioLost` ends the bridge."""
        stopped = threading.Event()
        # A thread of its own can speak while a driver or the service holds this one.
        threading.Thread(target=self._watch, args=[stopped], daemon=True).start()
        try:
            while True:
                try:
                    connection()
                except RadioLost as error:
                    self.trouble(f"{error}; trying again")
                    time.sleep(RETRY_S)
        finally:
            stopped.set()
            self._say_counts(repeat_s=0)

    def forward(self, segment: Segment) -> None:
        for block in segment.blocks(self._stream):
            self._put(block)
            self._last = block
        if not self._receiving and self._explained_at - self._resumed_at >= RESUME_S:
            with self._lock:
                self._receiving, self._resumed_at = True, self._explained_at
                self._said_at.clear()
                self._say(f"receiving {self.description}")

    def pause(self) -> None:
        """Tell the service that the jump to come is a pause, and not loss."""
        last, self._last = self._last, None
        if last is not None:
            index = last.header.sample_index + last.snapshots
            header = replace(last.header, sample_index=index, time_ns=None, end=True, clipped=False)
            self._put(Block(last.stream, header, last.samples[:0]))

    def trouble(self, reason: str) -> None:
        """Say why no samples are going out."""
        with self._lock:
            if self._receiving:
                self._said_at.clear()
            self._receiving, self._explained_at = False, time.monotonic()
            self.tell(reason)

    def tell(self, text: str) -> None:
        """Log a line, unless one that differs only in its numbers went out lately."""
        topic, now = re.sub(r"[0-9]+", "", text), time.monotonic()
        with self._lock:
            if now - self._said_at.get(topic, -math.inf) >= REPEAT_S:
                self._said_at[topic] = now
                self._say(text)

    def count(self, what: str, more: int = 1) -> None:
        """Add to a total, which is logged at once, then now and then while it grows, and when the bridge stops."""
        with self._lock:
            self.counts[what] += more

    def _put(self, block: Block) -> None:
        self._sending_since = time.monotonic()
        self._send(block)
        self._explained_at = time.monotonic()
        self._sending_since = None

    def _watch(self, stopped: threading.Event) -> None:
        while not stopped.wait(_WATCH_S):
            with self._lock:
                now, sending_since = time.monotonic(), self._sending_since
                if sending_since is None:
                    if now - self._explained_at >= self.silence_s:
                        self.trouble(f"no samples are coming; {self.silence_advice}")
                elif now - sending_since >= STALL_S:
                    self.trouble("the service is not taking samples, so the radio may lose some")
                self._say_counts(REPEAT_S)

    def _say_counts(self, repeat_s: float) -> None:
        with self._lock:
            for what, total in self.counts.items():
                said, said_at = self._said_counts.get(what, (0, -math.inf))
                if total != said and time.monotonic() - said_at >= repeat_s:
                    self._said_counts[what] = total, time.monotonic()
                    self._say(f"{what}: {total:,} so far")

    def _say(self, text: str) -> None:
        _log.warning("%s: %s", self._radio, text)
