"""`doastream record` saves what a running service receives, and `replay` sends it again as the radio did."""

import itertools
import math
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from doastream.clients.cli.options import Http, Keys, SendOptions, with_option_groups
from doastream.clients.cli.stream_options import ArrayOptions
from doastream.clients.files.options import FileOptions, Files
from doastream.service.addresses import HTTP

if TYPE_CHECKING:
    from doastream.clients.files.sigmf.writer import SigmfWriter
    from doastream.clients.transport.describing import Describer
    from doastream.clients.transport.raw_feed import TappedStream


def record(
    name: Annotated[Path, Argument(metavar="NAME", help="Writes NAME.sigmf-meta and NAME.sigmf-data.")],
    stream: Annotated[str | None, Option(metavar="ID", help="Which stream; else the service's only one.")] = None,
    seconds: Annotated[float | None, Option(min=0, metavar="S", help="Stop this long after the first block.")] = None,
    snapshots: Annotated[int | None, Option(min=1, metavar="N", help="Stop after this many snapshots.")] = None,
    http: Http = HTTP,
    keys: Keys = None,
) -> None:
    """Save a stream's raw samples as SigMF, with their gaps and times, until Ctrl-C."""
    from doastream.clients.cli.display.tables import with_progress
    from doastream.clients.files.sigmf.writer import SigmfWriter
    from doastream.clients.transport.raw_feed import TappedStream, find_tap
    from doastream.service.messages.block import Block

    if seconds is not None and math.isnan(seconds):
        raise ValueError("--seconds takes a number")
    stop_at = math.inf

    def stop(*_: object) -> None:  # Rather than KeyboardInterrupt, which could fall inside a write.
        nonlocal stop_at
        stop_at = 0.0

    writer = SigmfWriter(name)
    _, stream = find_tap(http, stream)
    writer.describer = _describer(http, stream)
    with closing(TappedStream(http, stream, keys)) as tapped:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        print(f"Recording stream {tapped.stream}. Ctrl-C stops.", file=sys.stderr)
        blocks = tapped.blocks(lambda: time.monotonic() > stop_at)
        try:
            with closing(writer):
                for block in with_progress(blocks, snapshots):
                    if seconds is not None:
                        stop_at = min(stop_at, time.monotonic() + seconds)
                    room = None if snapshots is None else snapshots - writer.snapshots
                    writer.write(Block(block.stream, block.header, block.samples[:room]))
                    if writer.snapshots == snapshots:
                        break
        except OSError as error:
            raise OSError(f"the recording stopped early, because {name} cannot be written: {error.strerror}") from None
        finally:
            for line in _account(writer, tapped):
                print(line, file=sys.stderr)
    if tapped.service_gone and writer.written:
        raise ConnectionError("the service went away and did not come back, so the recording ends early")
    if not writer.written:
        raise ValueError(f"no samples of {tapped.stream} arrived, so nothing was written; see `doastream status`")


def _describer(http: str, stream: str) -> "Describer":
    """Ask the service how it has the stream's array, and say what of its settings a recording cannot hold."""
    from doastream.clients.transport.describing import Describer
    from doastream.clients.transport.http import request, stream_settings
    from doastream.dsp.array import SPEED_OF_LIGHT_M_PER_S
    from doastream.dsp.geometry import Geometry

    settings, meant_hz = stream_settings(http, stream), None
    if needed := [name for name in ("calibration", "invert_iq", "channels") if getattr(settings, name)]:
        print(f"The samples stay raw, so replay them with the stream's {' and '.join(needed)}.", file=sys.stderr)
    if settings.spacing or settings.positions_wavelengths:  # They are meant at the first tuning, which may be past.
        with suppress(ValueError, OSError):  # The stream has not begun.
            now = request("GET", http, f"/v1/streams/{stream}/array")
            if now["wavelength_m"] and now["described_by"] == "settings":
                geometry = Geometry(now["positions_wavelengths"], now["polarisations"])
                meant_m = now["wavelength_m"] * geometry.aperture / settings.geometry(geometry.elements).aperture
                meant_hz = SPEED_OF_LIGHT_M_PER_S / meant_m
    return Describer(settings, meant_hz)


def _account(writer: "SigmfWriter", tapped: "TappedStream") -> Iterator[str]:
    """Say what was written, and all that is known to be missing from it."""
    if not (paths := writer.written):
        return
    others = f" and {len(paths) - 1:,} more, up to {paths[-1]}" if len(paths) > 1 else ""
    yield f"Wrote {writer.snapshots:,} snapshots to {paths[0]}{others}."
    if writer.snapshots_lost:
        yield f"Its gaps lack {writer.snapshots_lost:,} snapshots."
    if tapped.blocks_missed:
        yield f"Blocks that the service received, but the disk or the link was too slow for: {tapped.blocks_missed:,}."
    if tapped.outages:
        yield f"Outages of the service, in which nothing was recorded: {tapped.outages:,}."


@with_option_groups
def replay(
    files: Files,
    array: ArrayOptions,
    sending: SendOptions,
    reading: FileOptions,
    stream: Annotated[str, Option(metavar="ID", help="The stream's id.")] = "replay",
    loop: Annotated[bool, Option("--loop", help="Start again at the end, until Ctrl-C.")] = False,
) -> None:
    """Send recordings to a service, at the radio's pace."""
    from doastream.clients.cli.display.tables import with_progress
    from doastream.clients.files.formats import open_recordings
    from doastream.clients.transport.pacing import block_snapshots, paced

    recordings, describe = open_recordings(files, reading), array.describing()
    for recording in recordings:
        print(recording.summary, file=sys.stderr)
    if not (array.is_sized or all(recording.array.is_placed for recording in recordings)):
        print(
            "No spacing is stated here, so the service uses its own, or assumes a line at 0.5 wavelengths.",
            file=sys.stderr,
        )

    total = sum(recording.snapshots for recording in recordings)
    blocks = (
        block
        for each in (itertools.cycle(recordings) if loop else recordings)
        for block in each.blocks(block_snapshots(each.elements, each.sample_rate_hz, sending.speed), stream=stream)
    )
    with sending.sender(stream) as sender:
        for block in with_progress(paced(blocks, sending.speed), None if loop else total):
            sender.send_block(describe(block))
    print(f"Sent {total:,} snapshots to {sending.to} as stream {stream}.", file=sys.stderr)
