"""Gathers a radio's many small reads into blocks, which cost the service far less than a message each."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doastream.clients.bridges.relay import Relay
from doastream.clients.files.recording import BLOCK_BYTES, Segment
from doastream.clients.files.samples import in_memory
from doastream.clients.files.timeline import Timeline

MAX_DELAY_S = 0.002


class Outbox:
    """Samples take the place and the tuning that `timeline` and `center_frequency_hz` have when they are added."""

    def __init__(
        self,
        relay: Relay,
        sample_rate_hz: float | None,
        center_frequency_hz: float | None,
        full_scale: float | None = None,
    ) -> None:
        self.timeline = Timeline(sample_rate_hz)
        self.center_frequency_hz = center_frequency_hz
        self._relay, self._full_scale = relay, full_scale
        self._pieces: list[NDArray[Any]] = []
        self._bytes = 0
        self._start = self._stop = self._place()
        self._start_ns: int | None = None
        self._sent_at = 0.0

    def add(self, items: NDArray[Any]) -> None:
        """Take CF32 or CI16 items of shape (snapshots, elements), which the caller must not reuse."""
        if not len(items):
            return
        if self._place() != self._stop:
            self.flush()
        if not self._pieces:
            self._start, self._start_ns = self._place(), self.timeline.time_ns
        self._pieces.append(items)
        self._bytes += items.nbytes
        self.timeline.sample_index += len(items)
        self._stop = self._place()
        if self._bytes >= BLOCK_BYTES or time.monotonic() - self._sent_at >= MAX_DELAY_S:
            self.flush()

    def flush(self) -> None:
        if not self._pieces:
            return
        samples = in_memory(np.concatenate(self._pieces), self._full_scale)
        self._pieces, self._bytes = [], 0
        index, rate_hz, frequency_hz = self._start
        self._relay.forward(Segment(samples, index, self._start_ns, rate_hz, frequency_hz))
        self._sent_at = time.monotonic()

    def _place(self) -> tuple[int, float | None, float | None]:
        return self.timeline.sample_index, self.timeline.sample_rate_hz, self.center_frequency_hz
