"""The demo's view: each estimate beside what the simulator knows."""

from itertools import zip_longest

import numpy as np
from rich.console import Group

from doastream.clients.output.live import estimate_view
from doastream.dsp.simulation import Simulator, Truth
from doastream.service.messages.estimate import EstimateMessage

MOST_MILESTONES = 6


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
        unfound_deg = set(truth.angles_deg)
        cells = []
        for source in estimate.sources:
            nearest_deg = min(truth.angles_deg, key=lambda angle: abs(angle - source.angle_deg), default=np.inf)
            if abs(error_deg := source.angle_deg - nearest_deg) < 2:
                cells.append({"truth (deg)": f"{nearest_deg:+.3f}", "error (deg)": f"{error_deg:+.4f}"})
                unfound_deg.discard(nearest_deg)
            else:
                cells.append({"truth (deg)": "none", "error (deg)": ""})
        return Group(
            estimate_view(estimate, cells, f", {self._middle_s(estimate):.2f} s in"),
            *(f"Not found: the source at {angle:+.3f}°" for angle in sorted(unfound_deg)),
            f"Coupling error: {coupling_error(estimate, truth):.4f} now",
            f"  after 1, 4, 16... windows: {' '.join(self._milestones)}",
        )

    def _middle_s(self, estimate: EstimateMessage) -> float:
        return (estimate.sample_index + (estimate.snapshots - 1) / 2) / self._simulator.scene.sample_rate_hz

    def _truth(self, estimate: EstimateMessage) -> Truth:
        return self._simulator.truth(self._middle_s(estimate))


def coupling_error(estimate: EstimateMessage, truth: Truth) -> float:
    """Return the norm of the difference between the estimated taps and the true ones."""
    found = map(complex, estimate.coupling.re, estimate.coupling.im)
    return float(np.linalg.norm([ours - true for ours, true in zip_longest(found, truth.coupling, fillvalue=0)]))
