"""What a whole recording held, gathered in memory that grows with its tracks and not with its length."""

import math
from collections import Counter

from rich.console import Group, RenderableType
from rich.text import Text

from doastream.clients.cli.display.tables import (
    NO_SOURCE,
    Rows,
    coupling_words,
    doubted_sources,
    flag_words,
    source_cells,
    spacing_words,
    suggestion_words,
)
from doastream.dsp.flags import Flag
from doastream.service.messages.estimate import EstimateMessage, Source

MOST_ROWS = 20


class TrackSummary:
    def __init__(self, first: Source) -> None:
        self.surest = first  # The measurement with the least deviation, among those with no flag if there are any.
        self.windows = 0
        self._newest_deg = self._lowest_deg = self._highest_deg = first.angle_deg  # These run on past ±180°.

    def add(self, source: Source) -> None:
        self.windows += 1
        self._newest_deg += math.remainder(source.angle_deg - self._newest_deg, 360)
        self._lowest_deg = min(self._lowest_deg, self._newest_deg)
        self._highest_deg = max(self._highest_deg, self._newest_deg)
        if (bool(source.flags), source.std_deg) <= (bool(self.surest.flags), self.surest.std_deg):
            self.surest = source

    def cells(self) -> dict[str, str]:
        span = " to ".join(f"{math.remainder(end, 360):+.2f}" for end in (self._lowest_deg, self._highest_deg))
        span = "all round" if self._highest_deg - self._lowest_deg >= 360 else span
        return source_cells(self.surest) | {
            "span (deg)": span if self.windows > 1 else "",
            "windows": str(self.windows),
        }


class StreamSummary:
    def __init__(self, first: EstimateMessage) -> None:
        self._last, self._windows = first, 0
        self._tracks: dict[tuple[int, ...], TrackSummary] = {}
        self._flags: Counter[Flag] = Counter()
        self._excluded_channels: set[int] = set()
        self._suggesting = first  # The newest estimate that names a better shape, if any does.

    def add(self, estimate: EstimateMessage) -> None:
        self._last = estimate
        self._windows += 1
        self._suggesting = estimate if estimate.suggested_array else self._suggesting
        self._flags.update(estimate.flags)
        self._excluded_channels.update(estimate.excluded_channels)
        for source in estimate.sources:
            # Sources that have no track are gathered by the degree.
            place = round(source.angle_deg), round(source.elevation_deg or 0)
            key = place if source.track_id is None else (source.track_id,)
            self._tracks.setdefault(key, TrackSummary(source)).add(source)

    def __rich__(self) -> Group:
        longest = sorted(self._tracks.values(), key=lambda track: -track.windows)[:MOST_ROWS]
        longest.sort(key=lambda track: track.surest.angle_deg)
        rows = [track.cells() for track in longest]
        windows = f"{self._windows:,} window{'s' * (self._windows > 1)}"
        parts: list[RenderableType] = [
            Text(f"{self._last.stream}: {windows}, {spacing_words(self._last)}", "bold"),
            Rows(rows) if rows else NO_SOURCE,
            *doubted_sources([track.surest for track in longest]),
        ]
        if len(self._tracks) > MOST_ROWS:
            parts.append(f"{len(self._tracks) - MOST_ROWS:,} shorter tracks are not shown.")
        if rows and self._windows > 1:
            parts.append("Each row is the track's surest window; --csv or --json gives them all.")
        parts.append(coupling_words(self._last))
        if self._last.calibration:
            parts.append(f"Calibration: {self._last.calibration}")
        if self._excluded_channels:
            parts.append(f"Channels left out: {sorted(self._excluded_channels)}")
        flags = [flag_words(flag, f" in {count:,} of {windows}") for flag, count in self._flags.most_common()]
        return Group(*parts, *(Text(words, "yellow") for words in flags), *suggestion_words(self._suggesting))


class Summary:
    """A summary for the stream, and for each of its sub-bands."""

    def __init__(self) -> None:
        self.streams: dict[str, StreamSummary] = {}

    def add(self, estimate: EstimateMessage) -> None:
        if estimate.stream not in self.streams:
            self.streams[estimate.stream] = StreamSummary(estimate)
        self.streams[estimate.stream].add(estimate)
