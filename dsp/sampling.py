"""What only the samples can tell: how many of them are independent."""

import numpy as np

from doastream.dsp.array import Complex64
from doastream.dsp.compiled import kernel

_SNAPSHOTS = 256
_CHANNELS = 16
_LAGS = 32


@kernel
def effective_share(snapshots: Complex64) -> float:
    """Return the independent snapshots per snapshot, 1 / Σ|ρ(lag)|², where ρ is the noise's correlation in time.

    A receive filter makes this less than 1. Sources are the same on every channel, so what is left of a channel
    after predicting it from those before it is noise. Reads at most the first 256 of (elements, snapshots).
    """
    count = min(snapshots.shape[1], _SNAPSHOTS)
    channels = min(len(snapshots), _CHANNELS, count // 8)
    if channels < 2:
        return 1.0
    rest = np.empty((channels, count), np.complex128)
    kept = 0
    for channel in range(channels):
        row = rest[kept]
        for t in range(count):
            row[t] = snapshots[channel * len(snapshots) // channels, t]
        power = np.vdot(row, row).real
        for earlier in range(kept):
            other = rest[earlier]
            along = np.vdot(other, row)
            for t in range(count):
                row[t] -= along * other[t]
        left = np.vdot(row, row).real
        if left > 1e-20 * power:  # A dead or duplicated channel says nothing.
            scale = 1 / np.sqrt(left)
            for t in range(count):
                row[t] *= scale
            kept += 1
    if kept < 2:
        return 1.0

    first = kept // 2
    spread = 1.0
    for lag in range(1, min(_LAGS, count // 4)):
        total = 0j
        for channel in range(first, kept):
            total += np.vdot(rest[channel, : count - lag], rest[channel, lag:])
        correlation_squared = abs(total / (kept - first) * count / (count - lag)) ** 2
        by_chance = spread / ((kept - first) * (count - lag))
        if correlation_squared > (10 if lag < 3 else 3) * by_chance:
            spread += 2 * correlation_squared
        elif lag >= 2 and spread == 1.0:
            break
    return 1 / spread
