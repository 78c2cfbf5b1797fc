"""Tells the page what the simulator knows, so that it can draw the truth beside the estimates."""

import contextlib
import threading
from collections.abc import Iterable, Iterator

from doastream.clients.http import request
from doastream.dsp.simulation import Simulator
from doastream.service.messages.block import Block
from doastream.service.messages.truth import Truth, TruthPoint

RENEW_S = 10.0
BEHIND_S, AHEAD_S = 60.0, 30.0  # The page's span, and enough to outlast a renewal that fails.
POINTS_PER_S = 10


def showing_truth(blocks: Iterable[Block], simulator: Simulator, url: str) -> Iterator[Block]:
    """Pass on the simulator's blocks, which carry their time. A thread does the telling, so no block waits for it."""
    due_s = 0.0
    for block in blocks:
        elapsed_s = block.header.sample_index / simulator.scene.sample_rate_hz
        if elapsed_s >= due_s and block.header.time_ns is not None:
            due_s, start_ns = elapsed_s + RENEW_S, block.header.time_ns - round(elapsed_s * 1e9)
            threading.Thread(
                target=_tell, args=(url, block.stream, simulator, start_ns, elapsed_s), daemon=True
            ).start()
        yield block


def _tell(url: str, stream: str, simulator: Simulator, start_ns: int, elapsed_s: float) -> None:
    points = []
    for step in range(int(max(elapsed_s - BEHIND_S, 0) * POINTS_PER_S), int((elapsed_s + AHEAD_S) * POINTS_PER_S)):
        known = simulator.truth(step / POINTS_PER_S)
        points.append(
            TruthPoint(
                time_ns=start_ns + step * 10**9 // POINTS_PER_S,
                angles_deg=known.angles_deg.round(5).tolist(),
                coupling=[(tap.real, tap.imag) for tap in known.coupling.round(5).tolist()],
            )
        )
    with contextlib.suppress(OSError, ValueError):  # The API may be restarting, and the demo is no worse without it.
        request("PUT", url, f"/v1/streams/{stream}/truth", json=Truth(points=points).model_dump())
