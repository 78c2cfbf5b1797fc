"""What the two halves of the pipeline sustain when each has its cores to itself."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator

from doastream.clients.bench.load import BLOCK_SNAPSHOTS, RADIO_RATE_HZ, SCENE, radio_blocks
from doastream.clients.bench.report import Section
from doastream.dsp.simulation import Simulator
from doastream.service.messages.block import Block
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import DEFAULT_HOP_S, PipelineSettings


def capacity(quick: bool) -> Iterator[Section]:
    rows = []
    for threads in sorted({1, min(os.cpu_count() or 1, 16)}):
        rate_hz = _reduced_snapshots_per_s(threads, blocks=20 if quick else 3000)
        rows.append(
            {
                "Work": f"Reducing samples to hops, {threads} thread{'s' * (threads > 1)}",
                "Sustains": f"{rate_hz / 1e6:.2f} MS/s",
                "That is": f"{rate_hz / RADIO_RATE_HZ:.0%} of a 30.72 MS/s radio",
            }
        )
    rate_hz = _updates_per_s(hops=20 if quick else 2000)
    streams = f"{rate_hz * DEFAULT_HOP_S:.0f} streams at the default hop"
    rows.append({"Work": "Hops to estimates, 1 thread", "Sustains": f"{rate_hz:,.0f} updates/s", "That is": streams})
    yield Section("What this machine sustains at 64 elements, without sockets", rows)


def _reduced_snapshots_per_s(threads: int, blocks: int) -> float:
    stream = radio_blocks("radio")
    with contextlib.closing(Reducer(PipelineSettings(), threads=threads)) as reducer:
        list(reducer.push(next(stream)))  # Loads the compiled code.
        start = time.perf_counter()
        for block in itertools.islice(stream, blocks):
            list(reducer.push(block))
        list(reducer.finish())
        return blocks * BLOCK_SNAPSHOTS / (time.perf_counter() - start)


def _updates_per_s(hops: int) -> float:
    simulator, reducer, follower = Simulator(SCENE), Reducer(PipelineSettings()), Follower(PipelineSettings())
    blocks = (Block.from_snapshots("radio", simulator.read(256), 256 * number) for number in range(hops + 10))
    reduced = [hop for block in blocks for hop in reducer.push(block)]
    for hop in reduced[:-hops]:
        follower.push(hop)
    start = time.perf_counter()
    for hop in reduced[-hops:]:
        follower.push(hop).encode()
    return hops / (time.perf_counter() - start)
