"""Runs `doastream bridge` with a bare socket in the service's place."""

import zmq

from doastream.service.messages.hop import decode_inbound
from tests.running import started


def bridge_output(snapshots, *arguments, **options):
    """Return the blocks that the bridge sends, until they hold this many snapshots."""
    blocks = []
    with zmq.Context() as context, context.socket(zmq.PULL) as ingest:
        ingest.rcvtimeo = 60_000
        port = ingest.bind_to_random_port("tcp://127.0.0.1")
        with started("bridge", *arguments, "--to", f"tcp://127.0.0.1:{port}", **options) as bridge:
            while sum(block.snapshots for block in blocks) < snapshots:
                blocks.append(decode_inbound(ingest.recv_multipart()))
            bridge.terminate()
            assert bridge.wait(30) == 0
    return blocks
