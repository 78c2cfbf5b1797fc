"""One window, estimated by the method of the caller's choice."""

import numpy as np
from numpy.typing import ArrayLike

from doastream.dsp.options import Options
from doastream.dsp.results import Estimate
from doastream.dsp.scatter import checked_finite, checked_snapshots
from doastream.dsp.tracker import Tracker


def estimate(
    snapshots: ArrayLike,
    spacing: float = 0.5,
    *,
    sources: int | None = None,
    sector_deg: tuple[float, float] | None = None,
    taps: int | None = None,
    fractional_bandwidth: float = 0.0,
    method: str = "imbsbl",
) -> Estimate:
    """Find the sources and the coupling in one window of shape (elements, snapshots).

    The options are those of `Tracker`. `method` is the real-time ImBSBL, or a name from `doastream.dsp.methods`.
    """
    shape = np.shape(snapshots)
    if len(shape) != 2:
        raise ValueError(f"snapshots must have shape (elements, snapshots), got {shape}")
    if method == "imbsbl":
        tracker = Tracker(
            shape[0],
            spacing,
            sources=sources,
            sector_deg=sector_deg,
            taps=taps,
            fractional_bandwidth=fractional_bandwidth,
        )
        return tracker.update(snapshots)

    from doastream.dsp.methods import estimate_with

    options = Options(spacing, sources, sector_deg, taps, fractional_bandwidth)
    options.check_against(shape[0])
    samples = checked_finite(checked_snapshots(snapshots, shape[0]), "snapshots")
    return estimate_with(method, samples @ samples.conj().T / shape[1], shape[1], options)
