"""What the simulator knows, shown beside the estimates: on the page, and in the terminal."""

import contextlib
import math
import threading
from collections.abc import Iterable, Iterator
from itertools import zip_longest

import numpy as np
from rich.console import Group

from doastream.clients.cli.display.live import estimate_view
from doastream.clients.transport.http import request
from doastream.dsp.array import Real
from doastream.dsp.geometry import direction_of
from doastream.dsp.simulation import Simulator, Truth
from doastream.service.messages.block import Block
from doastream.service.messages.estimate import EstimateMessage, Source
from doastream.service.messages.truth import Truth as TruthMessage
from doastream.service.messages.truth import TruthPoint

RENEW_S = 10.0
BEHIND_S, AHEAD_S = 60.0, 30.0  # The page's span, and enough to outlast a renewal that fails.
POINTS_PER_S = 10
MOST_MILESTONES = 6
FOUND_WITHIN_DEG = 2.0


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
                elevations_deg=known.elevations_deg[np.isfinite(known.elevations_deg)].round(5).tolist(),
                coupling=[(tap.real, tap.imag) for tap in known.coupling.round(5).tolist()],
            )
        )
    with contextlib.suppress(OSError, ValueError):  # The API may be restarting, and the demo is no worse without it.
        request("PUT", url, f"/v1/streams/{stream}/truth", json=TruthMessage(points=points).model_dump())


class AgainstTruth:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._newest: EstimateMessage | None = None
        self._milestones: list[str] = []  # The coupling's error after 1, 4, 16, ... windows.
        self._windows = 0

    def add(self, estimate: EstimateMessage) -> None:
        self._newest = estimate
        self._windows += 1
        if self._windows == 4 ** len(self._milestones) and len(self._milestones) < MOST_MILESTONES:
            self._milestones.append(f"{coupling_error(estimate, self._truth(estimate)):.4f}")

    def view(self) -> Group | None:
        if (estimate := self._newest) is None:
            return None
        truth = self._truth(estimate)
        unfound, cells = set(range(len(truth.angles_deg))), []
        for source in estimate.sources:
            row = dict.fromkeys(("truth (deg)", "error (deg)", "elev. error"), "") | {"truth (deg)": "none"}
            if (misses_deg := _misses_deg(source, truth)).min(initial=np.inf) < FOUND_WITHIN_DEG:
                unfound.discard(nearest := int(misses_deg.argmin()))
                angle_deg, elevation_deg = truth.angles_deg[nearest], truth.elevations_deg[nearest]
                row["truth (deg)"] = f"{angle_deg:+.3f}"
                row["error (deg)"] = f"{math.remainder(source.angle_deg - angle_deg, 360):+.4f}"
                if source.elevation_deg is not None:
                    row["elev. error"] = f"{source.elevation_deg - elevation_deg:+.4f}"
            cells.append(row)
        return Group(
            estimate_view(estimate, cells, f", {self._middle_s(estimate):.2f} s in"),
            *(f"Not found: the source at {truth.angles_deg[index]:+.3f}°" for index in sorted(unfound)),
            f"Coupling error: {coupling_error(estimate, truth):.4f} now",
            f"  after 1, 4, 16... windows: {' '.join(self._milestones)}",
        )

    def _middle_s(self, estimate: EstimateMessage) -> float:
        return (estimate.sample_index + (estimate.snapshots - 1) / 2) / self._simulator.scene.sample_rate_hz

    def _truth(self, estimate: EstimateMessage) -> Truth:
        return self._simulator.truth(self._middle_s(estimate))


def _misses_deg(source: Source, truth: Truth) -> Real:
    """Return its distance from each true source. An elevation that is not measured does not count."""
    true_deg = np.nan_to_num(truth.elevations_deg)
    found = direction_of(source.angle_deg, true_deg if source.elevation_deg is None else source.elevation_deg)
    cosines = (found * direction_of(truth.angles_deg, true_deg)).sum(axis=-1)
    return np.asarray(np.degrees(np.arccos(cosines.clip(-1, 1))))


def coupling_error(estimate: EstimateMessage, truth: Truth) -> float:
    """Return the norm of the difference between the estimated taps and the true ones."""
    found = map(complex, estimate.coupling.re, estimate.coupling.im)
    return float(np.linalg.norm([ours - true for ours, true in zip_longest(found, truth.coupling, fillvalue=0)]))
