"""What a whole recording held, gathered in memory that grows with its tracks and not with its length."""

from collections import Counter
from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.text import Text

from doastream.clients.cli.display.tables import (
    NO_SOURCE,
    coupling_words,
    flag_words,
    source_cells,
    spacing_words,
    table_of,
)
from doastream.dsp.flags import Flag
from doastream.service.messages.estimate import EstimateMessage, Source

MOST_ROWS = 20


@dataclass
class TrackSummary:
    surest: Source  # The measurement with the least deviation.
    lowest_deg: float
    highest_deg: float
    windows: int = 0

    def add(self, source: Source) -> None:
        self.windows += 1
        self.lowest_deg = min(self.lowest_deg, source.angle_deg)
        self.highest_deg = max(self.highest_deg, source.angle_deg)
        if source.std_deg <= self.surest.std_deg:
            self.surest = source

    def cells(self) -> dict[str, str]:
        span = f"{self.lowest_deg:+.2f} to {self.highest_deg:+.2f}" if self.windows > 1 else ""
        return source_cells(self.surest) | {"span (deg)": span, "windows": str(self.windows)}


class StreamSummary:
    def __init__(self, first: EstimateMessage) -> None:
        self._last, self._windows = first, 0
        self._tracks: dict[tuple[int | None, int], TrackSummary] = {}
        self._flags: Counter[Flag] = Counter()
        self._excluded_channels: set[int] = set()

    def add(self, estimate: EstimateMessage) -> None:
        self._last = estimate
        self._windows += 1
        self._flags.update(estimate.flags)
        self._excluded_channels.update(estimate.excluded_channels)
        for source in estimate.sources:
            # Sources that have no track are gathered by the degree.
            key = (source.track_id, round(source.angle_deg) if source.track_id is None else 0)
            self._tracks.setdefault(key, TrackSummary(source, source.angle_deg, source.angle_deg)).add(source)

    def __rich__(self) -> Group:
        longest = sorted(self._tracks.values(), key=lambda track: -track.windows)[:MOST_ROWS]
        rows = [track.cells() for track in sorted(longest, key=lambda track: track.surest.angle_deg)]
        windows = f"{self._windows:,} window{'s' * (self._windows > 1)}"
        parts: list[RenderableType] = [
            Text(f"{self._last.stream}: {windows}, {spacing_words(self._last)}", "bold"),
            table_of(rows) if rows else NO_SOURCE,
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
        return Group(*parts, *(Text(words, "yellow") for words in flags))


class Summary:
    """A summary for the stream, and for each of its sub-bands."""

    def __init__(self) -> None:
        self.streams: dict[str, StreamSummary] = {}

    def add(self, estimate: EstimateMessage) -> None:
        if estimate.stream not in self.streams:
            self.streams[estimate.stream] = StreamSummary(estimate)
        self.streams[estimate.stream].add(estimate)
