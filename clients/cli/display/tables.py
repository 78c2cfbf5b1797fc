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

from doastream.dsp.flags import ADVICE, Flag
from doastream.service.messages.block import Block
from doastream.service.messages.estimate import EstimateMessage, Source
from doastream.service.printable import printable

NO_SOURCE = "No source above the noise in the sector."


class _PrintableConsole(Console):
    """Escapes the text that it is given, and keeps its own styles and cursor movements."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(printable(segment.text), segment.style)


def plain_console(*, stderr: bool = False) -> Console:
    """Return a console that takes nothing in a file's or a calibration's name for markup or for an escape sequence."""
    stream = sys.stderr if stderr else sys.stdout
    return _PrintableConsole(file=getattr(stream, "unescaped", stream), markup=False, emoji=False, highlight=False)


def table_of(rows: Sequence[Mapping[str, str]]) -> Table:
    """Return a table of the rows, headed by their keys, less the columns that are empty throughout."""
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    columns = [Column(header, justify="right", overflow="fold") for header in headers]
    table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    for row in rows:
        table.add_row(*(row[header] for header in headers))
    return table


def cell(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def source_cells(source: Source) -> dict[str, str]:
    return {
        "track": cell(source.track_id, "d"),
        "angle (deg)": f"{source.angle_deg:+.3f}",
        "std (deg)": f"{source.std_deg:#.2g}",
        "SNR (dB)": f"{source.snr_db:.1f}",
        "width (deg)": cell(source.width_deg, ".2f"),
        "range (m)": cell(source.range_m, ".2f"),
        "range (λ)": "" if source.range_m else cell(source.range_wavelengths, ".0f"),
        "bearing (deg)": cell(source.bearing_deg, ".2f"),
        "or behind": cell(source.rear_bearing_deg, ".2f"),
    }


def spacing_words(estimate: EstimateMessage) -> str:
    return f"spacing {estimate.spacing_wavelengths:.4g} wavelengths" + " (assumed)" * estimate.spacing_assumed


def coupling_words(estimate: EstimateMessage) -> str:
    taps = list(map(complex, estimate.coupling.re, estimate.coupling.im))[1:]
    words = [f"{20 * math.log10(abs(tap)):.1f} dB at {math.degrees(cmath.phase(tap)):.0f}°" for tap in taps if tap]
    return f"Coupling: {', '.join(words) or 'none fitted'}"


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
