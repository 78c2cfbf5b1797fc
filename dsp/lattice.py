"""An array's elements on a regular lattice, so that an FFT can scan every direction and find the grating lobes.

Elements that lie on no lattice are moved to the nearest site of a fine one. That costs a scan a few percent of its
sensitivity, and the fit nothing, because the fit uses the true positions.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Indices, Real

_FINE_STEP_WAVELENGTHS = 1 / 8
_LEAST_CELLS_PER_BEAM = 3  # Sizes are rounded up to a power of two, so most arrays get 4 or more.
# Over all layers. A scan of the most takes about a second, which a few elements so far apart would only waste.
_MOST_CELLS, _CELLS_PER_PAIR = (2**20, 2**25), 4096


class Lattice(NamedTuple):
    """The three axes are the array's own. The FFT runs along the first two, and the third counts layers."""

    sites: Indices  # (elements, 3), from 0.
    steps: Real  # (3,), in wavelengths.
    cells: tuple[int, int]  # The FFT's size.
    periods: Real  # (2,): how often the response repeats in u and in v. Infinite where it does not.
    lobes: Real  # (lobes, 2): the nearest offsets in u and v that leave the response unchanged.

    def visible_lobes(self) -> list[tuple[float, float]]:
        """Return every offset that could lead from one real direction to another."""
        reaches = [
            np.arange(-(2 // period) - 1, 2 // period + 2) * period if period < math.inf else [0]
            for period in self.periods
        ]
        shifted = itertools.product(self.lobes.tolist(), *reaches)
        offsets = {(round(u + du, 12), round(v + dv, 12)) for (u, v), du, dv in shifted}
        return sorted(offset for offset in offsets if 1e-9 < math.hypot(*offset) <= 2)


def lattice_of(positions: Real, polarisations: Indices, dimensions: int) -> Lattice:
    """Return the lattice for positions on the array's own axes, of which they span the first `dimensions`."""
    offsets = positions - positions.min(axis=0)
    spanned = (np.arange(3) < dimensions) | ((offsets.max(axis=0) > _FINE_STEP_WAVELENGTHS) & (dimensions == 2))
    steps = np.array(
        [_step(offsets[:, axis], 8 if axis < 2 else 1) if spanned[axis] else math.inf for axis in range(3)]
    )
    sites = np.rint(offsets / steps).astype(np.int64)
    extents = sites.max(axis=0) + 1
    cells = [1 << int(_LEAST_CELLS_PER_BEAM * extent - 1).bit_length() if extent > 1 else 1 for extent in extents[:2]]
    if cells[0] * cells[1] * int(extents[2]) > np.clip(_CELLS_PER_PAIR * len(sites) ** 2, *_MOST_CELLS):
        size = " by ".join(f"{extent:.3g}" for extent in offsets.max(axis=0)[:dimensions])
        raise ValueError(
            f"the array measures {size} wavelengths, which is too large to scan; are its positions in wavelengths?"
        )
    # The two sides of a solid array differ, so it has no lobes that hold for every direction.
    periods = np.where((extents[:2] > 1) & (dimensions < 3), 1 / steps[:2].clip(max=1e300), math.inf)
    lobes = _lobes(sites[polarisations == 0, :2], periods)
    return Lattice(sites, np.where(extents > 1, steps, 0.0), (cells[0], cells[1]), periods, lobes)


def site_count(positions: Real) -> float:
    """Return how many sites the lattice of these positions within a plane has."""
    return math.prod(round(np.ptp(along) / _step(along - along.min(), 8)) + 1 for along in positions.T)


def _step(offsets: Real, least_steps: int) -> float:
    """Return the longest step of which all the offsets are multiples, or else a fine one."""
    fine = min(_FINE_STEP_WAVELENGTHS, offsets.max() / min(len(offsets) - 1, least_steps))
    gaps = np.diff(np.sort(offsets))
    for step in gaps[gaps > fine / 4].min(initial=offsets.max()) / np.arange(1, 9):
        step = offsets.max() / round(offsets.max() / step)
        if step >= fine and np.abs(offsets / step - np.rint(offsets / step)).max() * step < fine / 4:
            return float(step)
    return float(fine)


def _lobes(sites: Indices, periods: Real) -> Real:
    """Return the lobes within a period each way. Half periods are lobes too where rows are staggered."""
    halves = [range(-2, 3) if period < math.inf else range(1) for period in periods]
    offsets = np.array([half for half in itertools.product(*halves) if any(half) and not np.ptp(sites @ half % 2)])
    return np.asarray(offsets.reshape(-1, 2) * np.where(periods < math.inf, periods / 2, 0))
