"""`doastream replay`: recordings, sent as the radio sent them."""

import itertools
import sys
from typing import Annotated

from typer import Option

from doastream.clients.commands.option_groups import with_option_groups
from doastream.clients.commands.send_options import SendOptions
from doastream.clients.files.options import FileOptions, Files


@with_option_groups
def replay(
    files: Files,
    sending: SendOptions,
    reading: FileOptions,
    stream: Annotated[str, Option(metavar="ID", help="The stream's id.")] = "replay",
    loop: Annotated[bool, Option("--loop", help="Start again at the end, until Ctrl-C.")] = False,
) -> None:
    """Send recordings to a service, at the radio's pace."""
    from doastream.clients.files.formats import open_recordings
    from doastream.clients.output.progress import with_progress
    from doastream.clients.pacing import block_snapshots, paced

    recordings = open_recordings(files, reading)
    for recording in recordings:
        print(recording.summary, file=sys.stderr)
    if not all(recording.spacing_m for recording in recordings):
        print("No spacing is stated here, so the service uses its own, or assumes 0.5 wavelengths.", file=sys.stderr)

    total = sum(recording.snapshots for recording in recordings)
    blocks = (
        block
        for each in (itertools.cycle(recordings) if loop else recordings)
        for block in each.blocks(block_snapshots(each.elements, each.sample_rate_hz, sending.speed), stream=stream)
    )
    with sending.sender(stream) as sender:
        for block in with_progress(paced(blocks, sending.speed), None if loop else total):
            sender.send_block(block)
    print(f"Sent {total:,} snapshots to {sending.to} as stream {stream}.", file=sys.stderr)
