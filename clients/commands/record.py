"""`doastream record`: what a running service receives, saved as SigMF."""

import math
import signal
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from doastream.clients.commands.send_options import Http, Keys
from doastream.service.addresses import HTTP


def record(
    name: Annotated[Path, Argument(metavar="NAME", help="Writes NAME.sigmf-meta and NAME.sigmf-data.")],
    stream: Annotated[str | None, Option(metavar="ID", help="Which stream; else the service's only one.")] = None,
    seconds: Annotated[float | None, Option(min=0, metavar="S", help="Stop this long after the first block.")] = None,
    snapshots: Annotated[int | None, Option(min=1, metavar="N", help="Stop after this many snapshots.")] = None,
    http: Http = HTTP,
    keys: Keys = None,
) -> None:
    """Save a stream's raw samples as SigMF, with their gaps and times, until Ctrl-C."""
    from doastream.clients.files.sigmf_writer import SigmfWriter
    from doastream.clients.output.progress import with_progress
    from doastream.clients.tap import find_tap, tapped_blocks
    from doastream.service.messages.block import Block

    writer = SigmfWriter(name)
    endpoint, stream = find_tap(http, stream)
    stop_at = math.inf

    def stop(*_: object) -> None:  # Rather than KeyboardInterrupt, which could fall inside a write.
        nonlocal stop_at
        stop_at = 0.0

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    print(f"Recording stream {stream}. Ctrl-C stops.", file=sys.stderr)
    blocks = tapped_blocks(endpoint, stream, keys, lambda: time.monotonic() > stop_at)
    with closing(writer):
        for block in with_progress(blocks, snapshots):
            if seconds is not None:
                stop_at = min(stop_at, time.monotonic() + seconds)
            room = None if snapshots is None else snapshots - writer.snapshots
            writer.write(Block(block.stream, block.header, block.samples[:room]))
            if writer.snapshots == snapshots:
                break
    if not writer.written:
        raise ValueError(f"no samples of stream {stream} arrived, so nothing was written; see `doastream status`")
    print(f"Wrote {writer.snapshots:,} snapshots to {', '.join(map(str, writer.written))}.", file=sys.stderr)
    if lost := writer.snapshots_lost:
        print(
            f"Its gaps lack {lost:,} snapshots. If `doastream status` counts fewer lost, the disk was too slow.",
            file=sys.stderr,
        )
