"""The console, and the pieces that the live view, the summary and the progress bar are made of."""

import cmath
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.box import SIMPLE_HEAD
from rich.console import Console, ConsoleOptions, RenderableType
from rich.progress import Progress
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from doastream.dsp.flags import ADVICE, Flag, causes_first
from doastream.service.messages.block import Block
from doastream.service.messages.estimate import ArrayShape, EstimateMessage, Source
from doastream.service.printable import printable

NO_SOURCE = "No source above the noise in the sector."
SHAPE_WORDS = {
    ArrayShape.LINE: "",
    ArrayShape.PANEL: "panel, ",
    ArrayShape.LEVEL: "level array, ",
    ArrayShape.SOLID: "solid array, ",
}


class _PrintableConsole(Console):
    """Escapes the text that it is given, and keeps its own styles and cursor movements."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(printable(segment.text), segment.style)


def plain_console(*, stderr: bool = False) -> Console:
    """Return a console that takes nothing in a file's or a calibration's name for markup or for an escape sequence."""
    stream = sys.stderr if stderr else sys.stdout
    return _PrintableConsole(file=getattr(stream, "unescaped", stream), markup=False, emoji=False, highlight=False)


class Rows:
    """A table headed by the rows' keys, less the columns that are empty throughout.

    Columns that do not fit go into a further table, which repeats the first. A number is never broken.
    """

    def __init__(self, rows: Sequence[Mapping[str, str]]) -> None:
        self._rows = rows

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Table]:
        first, *others = (header for header in self._rows[0] if any(row[header] for row in self._rows))
        headers = [first]
        for header in others:
            if len(headers) > 1 and sum(self._least_width(each) + 2 for each in (*headers, header)) > options.max_width:
                yield self._table(headers, options.max_width)
                headers = [first]
            headers.append(header)
        yield self._table(headers, options.max_width)

    def _least_width(self, header: str) -> int:
        return max(map(len, [*header.split(), *(row[header] for row in self._rows)]))

    def _table(self, headers: list[str], width: int) -> Table:
        is_tight = sum(max(len(header), self._least_width(header)) + 2 for header in headers) > width
        columns = [
            Column(each, justify="right", width=self._least_width(each) if is_tight else None) for each in headers
        ]
        table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
        for row in self._rows:
            table.add_row(*(row[header] for header in headers))
        return table


def cell(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def source_cells(source: Source) -> dict[str, str]:
    return {
        "track": cell(source.track_id, "d"),
        "angle (deg)": f"{source.angle_deg:+.3f}",
        "std (deg)": f"{source.std_deg:#.2g}",
        "elev. (deg)": cell(source.elevation_deg, "+.3f"),
        "elev. std": cell(source.elevation_std_deg, "#.2g"),
        "SNR (dB)": f"{source.snr_db:.1f}",
        "width (deg)": cell(source.width_deg or None, ".2f"),
        "range (m)": cell(source.range_m, ".2f"),
        "range (λ)": "" if source.range_m else cell(source.range_wavelengths, ".0f"),
        "bearing (deg)": cell(source.bearing_deg, ".2f"),
        "or behind": cell(source.rear_bearing_deg, ".2f"),
        "over horizon": cell(source.horizon_elevation_deg, "+.2f"),
    }


def doubted_sources(sources: Sequence[Source]) -> list[Text]:
    """Return a line for each source that has flags. As a column, they would leave the numbers no room."""
    return [
        Text(f"Doubt the source at {source.angle_deg:+.2f}°: {', '.join(causes_first(source.flags))}", "yellow")
        for source in sources
        if source.flags
    ]


def spacing_words(estimate: EstimateMessage) -> str:
    shape = SHAPE_WORDS[estimate.array_shape]
    return f"{shape}spacing {estimate.spacing_wavelengths:.4g} wavelengths" + " (assumed)" * estimate.spacing_assumed


def coupling_words(estimate: EstimateMessage) -> str:
    taps = list(map(complex, estimate.coupling.re, estimate.coupling.im))[1:]
    words = [f"{20 * math.log10(abs(tap)):.1f} dB at {math.degrees(cmath.phase(tap)):.0f}°" for tap in taps if tap]
    return f"Coupling: {', '.join(words) or 'none fitted'}"


def suggestion_words(estimate: EstimateMessage) -> list[Text]:
    if not estimate.suggested_array:
        return []
    size = f" --spacing {estimate.suggested_spacing:.2f}" if estimate.suggested_spacing else ""
    return [Text(f"Try --array {estimate.suggested_array}{size}, which fits these signals.", "yellow")]


def flag_words(flag: Flag, detail: str = "") -> str:
    return f"{flag}{detail}: {ADVICE[flag].cause} {ADVICE[flag].cure}"


def with_progress(blocks: Iterable[Block], total_snapshots: int | None, *, hidden: bool = False) -> Iterator[Block]:
    """Yield the blocks while a bar, on standard error and only on a terminal, counts their snapshots."""
    console = plain_console(stderr=True)
    disable = hidden or not console.is_interactive
    with Progress(console=console, transient=True, redirect_stdout=False, disable=disable) as progress:
        task = progress.add_task("", total=total_snapshots)
        for block in blocks:
            yield block
            progress.advance(task, block.snapshots)
