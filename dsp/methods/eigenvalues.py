"""The source count and the noise, from the eigenvalues of the sample covariance."""

import numpy as np

from doastream.dsp.array import Real

EDGE_MARGIN = 2.5  # In Tracy-Widom units: noise alone passes it less than once in ten thousand windows.


def count_signals(eigenvalues: Real, snapshots: int) -> int:
    """Return how many of the descending eigenvalues stand above the largest that noise would give.

    Unlike the information criteria, this also works with fewer snapshots than elements.
    """
    removed = np.arange(min(len(eigenvalues), snapshots) - 1)
    root_rows, root_columns = np.sqrt(len(eigenvalues) - removed), np.sqrt(snapshots - removed)
    size = root_rows + root_columns
    edge = size**2 + EDGE_MARGIN * size * np.cbrt(1 / root_rows + 1 / root_columns)
    remainder = np.cumsum(eigenvalues[::-1])[::-1][removed]
    above = eigenvalues[removed] / remainder > edge / (root_rows * root_columns) ** 2
    return int(np.max(removed[above] + 1, initial=0))


def noise_power(eigenvalues: Real, snapshots: int, signals: int) -> float:
    """Return the mean of the small eigenvalues, plus the share of the noise that the large ones took with them."""
    return float(eigenvalues[signals:].mean() * snapshots / max(snapshots - signals, 1))
