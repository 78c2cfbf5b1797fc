"""The time for one window, from snapshots to result, beside tuned MUSIC on the same windows."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from doastream.clients.bench.music import tuned_music
from doastream.clients.bench.report import Row, Section, at_least, microseconds
from doastream.dsp import Tracker, estimate
from doastream.dsp.array import Complex64
from doastream.dsp.simulation import Scene, Simulator, Source

SNR_DB = 5
TOLERANCE_DEG = 2
MOST_WINDOWS_PER_ROUND = 20
MOST_VALUES_PER_ROUND = 500_000


@dataclass(frozen=True)
class Case:
    elements: int = 64
    sources: int = 2
    snapshots: int = 100

    @property
    def angles_deg(self) -> list[float]:
        """Spread evenly in sine, and lopsided so that no source sits on a grid point."""
        sines = (np.arange(self.sources) + 0.5) / self.sources * 1.6 - 0.763
        return list(np.degrees(np.arcsin(sines)))

    def cells(self) -> Row:
        return {"Elements": str(self.elements), "Sources": str(self.sources), "Snapshots": f"{self.snapshots:,}"}


@dataclass(frozen=True)
class Timing:
    music_s: float
    warm_s: float
    cold_s: float
    warm_speed_up: float
    cold_speed_up: float
    right_share: float  # Of the tracker's windows. A fast wrong answer is worth nothing.


# Each case with the least speed-up that we accept, warm and cold.
TARGETS = {
    Case(16): (3, 0.25),
    Case(64): (3, 0.25),
    Case(256): (5, 1),
    Case(64, sources=8): (1.5, 0.05),
}


def time_case(case: Case, rounds: int) -> Timing:
    """No window is shown twice, and the rivals take turns, so that the machine's other work hits them alike."""
    angles_deg = case.angles_deg
    simulator = Simulator(Scene(tuple(Source(angle, SNR_DB) for angle in angles_deg), case.elements))
    count = int(np.clip(MOST_VALUES_PER_ROUND // (case.elements * case.snapshots), 1, MOST_WINDOWS_PER_ROUND))
    music = partial(tuned_music, sources=case.sources)
    rivals: list[Callable[[Complex64], Any]] = [music, Tracker(case.elements).update, estimate]
    seconds, right = np.empty((rounds + 1, len(rivals))), []
    for turn in range(rounds + 1):
        windows = [np.ascontiguousarray(simulator.read(case.snapshots)) for _ in range(count)]
        answers = []
        for place, rival in enumerate(rivals):
            start = time.perf_counter()
            answers.append([rival(window) for window in windows])
            seconds[turn, place] = (time.perf_counter() - start) / count
        found = [answer.angles_deg for answer in answers[1]]
        right += [len(each) == case.sources and np.allclose(each, angles_deg, atol=TOLERANCE_DEG) for each in found]
    music_s, warm_s, cold_s = seconds[1:].T  # The first round warms the caches and the tracker.
    medians = np.median([music_s, warm_s, cold_s, music_s / warm_s, music_s / cold_s], axis=1)
    return Timing(*map(float, [*medians, np.mean(right[count:])]))


def against_music(quick: bool) -> Iterator[Section]:
    warm_rows, cold_rows = [], []
    for case, (warm_target, cold_target) in TARGETS.items():
        timing = time_case(case, 1 if quick else 15)
        cells = case.cells() | {"MUSIC": microseconds(timing.music_s)}
        warm = {"Tracker": microseconds(timing.warm_s), "Right": f"{timing.right_share:.0%}"}
        warm_rows.append(cells | warm | at_least(timing.warm_speed_up, warm_target))
        cold_rows.append(
            cells | {"estimate": microseconds(timing.cold_s)} | at_least(timing.cold_speed_up, cold_target)
        )
    yield Section("A warm window: speed over tuned MUSIC's", warm_rows)
    yield Section("A cold window: speed over tuned MUSIC's", cold_rows)


def scaling(quick: bool) -> Iterator[Section]:
    sweeps = {
        "elements": [Case(elements) for elements in (8, 16, 32, 64, 128, 256, 512, 1024)],
        "sources": [Case(sources=sources) for sources in (1, 2, 4, 8, 16)],
        "the window's length": [Case(snapshots=snapshots) for snapshots in (10, 100, 1000, 10_000, 100_000)],
    }
    for name, cases in sweeps.items():
        rows = []
        for case in cases[:2] if quick else cases:
            timing = time_case(case, 1 if quick else 5)
            times = {"MUSIC": timing.music_s, "Warm": timing.warm_s, "Cold": timing.cold_s}
            verdict = {"Warm speed-up": f"{timing.warm_speed_up:.2f}×", "Right": f"{timing.right_share:.0%}"}
            rows.append(case.cells() | {column: microseconds(value) for column, value in times.items()} | verdict)
        yield Section(f"Cost against {name}", rows)
