"""From a block to its estimate, beside two processes that only reduce the block and answer it."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from doastream.clients.bench.children import Service, child
from doastream.clients.bench.floors import bare_publisher, bare_reducer
from doastream.clients.bench.load import SCENE
from doastream.clients.bench.report import Row, at_most
from doastream.clients.sender import Sender
from doastream.clients.subscriber import Subscriber
from doastream.dsp.simulation import Simulator
from doastream.service.api.openapi import ESTIMATE

DEFAULT_HOP_SNAPSHOTS = 256
PAUSE_S = 0.005
RELAY_ANSWER = replace(ESTIMATE, sample_index=2**62)  # Later than any block, so it answers each.


def delay(service: Service, blocks: int, rounds: int) -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        child(bare_publisher, f"ipc://{folder}/link", RELAY_ANSWER.encode()) as publisher,
        child(bare_reducer, SCENE.elements, f"ipc://{folder}/link") as reducer,
        _round_trips(service.ingest, service.publish) as through_service,
        _round_trips(reducer.recv(), publisher.recv()) as through_relay,
    ):
        rivals = through_service, through_relay
        turns_ms = [[[trip() for _ in range(blocks)] for trip in rivals] for _ in range(rounds + 1)]
    for name, percentile, target_ms in (("median", 50, 2), ("95th percentile", 95, 5)):
        ours_ms, bare_ms = np.percentile(turns_ms[1:], percentile, axis=(0, 2))
        measured = f"{ours_ms / bare_ms:.2f}× a bare relay's {bare_ms:.2f} ms"
        row = {"Work": f"Block sent to estimate received, {name}", "Measured": measured}
        yield row | at_most(float(ours_ms), target_ms, " ms")


@contextlib.contextmanager
def _round_trips(ingest: str, publish: str) -> Iterator[Callable[[], float]]:
    """Give the function that sends a hop's snapshots, and returns the milliseconds until their estimate."""
    simulator = Simulator(SCENE)
    with Subscriber(publish, ESTIMATE.stream) as subscriber, Sender(ingest, ESTIMATE.stream) as sender:

        def trip() -> float:
            snapshots = simulator.read(DEFAULT_HOP_SNAPSHOTS)
            time.sleep(PAUSE_S)
            start = time.perf_counter()
            sender.send(snapshots)
            while (answer := subscriber.receive(1)) and answer.sample_index + answer.snapshots < simulator.sample_index:
                pass
            return 1e3 * (time.perf_counter() - start)  # An answer that never came counts as a second.

        yield trip
