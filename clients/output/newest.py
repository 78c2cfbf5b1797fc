"""Each stream's newest estimate, and how old it is."""

import time

from rich.console import Group, RenderableType

from doastream.clients.output.live import estimate_view
from doastream.service.messages.estimate import EstimateMessage

STALE_S = 2.0


class Newest:
    def __init__(self) -> None:
        self.received = self.missed = 0
        self._streams: dict[str, tuple[EstimateMessage, float]] = {}

    def add(self, estimate: EstimateMessage) -> None:
        if before := self._streams.get(estimate.stream):
            self.missed += max(estimate.seq - before[0].seq - 1, 0)
        self.received += 1
        self._streams[estimate.stream] = estimate, time.monotonic()

    def view(self, connected: bool) -> RenderableType:
        parts: list[RenderableType] = [] if connected else ["The service has gone. Waiting for it to come back."]
        for _, (estimate, arrival) in sorted(self._streams.items()):
            age_s = time.monotonic() - arrival
            parts.append(estimate_view(estimate, note=f", STALE for {age_s:.0f} s" if age_s > STALE_S else ""))
        return Group(*parts) if parts else "No estimates yet. Try `doastream simulate`, or ask `doastream status` why."
