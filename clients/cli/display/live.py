"""The newest estimates, redrawn as they arrive."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from doastream.clients.cli.display.tables import (
    NO_SOURCE,
    Rows,
    coupling_words,
    doubted_sources,
    flag_words,
    plain_console,
    source_cells,
    spacing_words,
    suggestion_words,
)
from doastream.service.messages.estimate import EstimateMessage

REDRAW_S = 0.25
REPRINT_S = 1.0

Draw = Callable[[], RenderableType | None]
STALE_S = 2.0


@contextlib.contextmanager
def live_view(draw: Draw) -> Iterator[Callable[[], None]]:
    """Give a function to call as often as convenient. It draws in place on a terminal, and appends to a pipe."""
    console, due = plain_console(), 0.0

    def show() -> None:
        if (view := draw()) is None:
            return
        if console.is_interactive:
            live.update(view, refresh=True)
        else:
            console.print(view, "")

    def refresh() -> None:
        nonlocal due
        if time.monotonic() >= due:
            show()
            due = time.monotonic() + (REDRAW_S if console.is_interactive else REPRINT_S)

    with Live(console=console, auto_refresh=False) as live:
        yield refresh
        show()


def estimate_view(estimate: EstimateMessage, more_cells: Sequence[Mapping[str, str]] = (), note: str = "") -> Group:
    """Return one window's sources, coupling and flags. `more_cells` adds to each source's row."""
    rows = [source_cells(source) for source in estimate.sources]
    for row, more in zip(rows, more_cells, strict=False):
        row.update(more)
    heading = f"{estimate.stream}: window {estimate.seq}, {spacing_words(estimate)}{note}"
    left_out = [f"Channels left out: {estimate.excluded_channels}"] * bool(estimate.excluded_channels)
    return Group(
        Text(heading, "bold"),
        Rows(rows) if rows else NO_SOURCE,
        *doubted_sources(estimate.sources),
        coupling_words(estimate),
        *left_out,
        *(Text(flag_words(flag), "yellow") for flag in estimate.flags),
        *suggestion_words(estimate),
    )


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
