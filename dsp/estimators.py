"""One window, estimated by the method of the caller's choice."""

import numpy as np
from numpy.typing import ArrayLike

from doastream.dsp.geometry import Geometry
from doastream.dsp.imbsbl.hypothesis import Observation
from doastream.dsp.imbsbl.report import reported, silence
from doastream.dsp.imbsbl.review import review
from doastream.dsp.imbsbl.setup import setup_for
from doastream.dsp.options import Options, as_pair
from doastream.dsp.results import Estimate
from doastream.dsp.sampling import effective_share
from doastream.dsp.scatter import (
    as_snapshots,
    checked_finite,
    checked_snapshots,
    first_half_of,
    scatter_of,
    usable_scatter,
)


def estimate(
    snapshots: ArrayLike,
    spacing: float = 0.5,
    *,
    geometry: Geometry | None = None,
    sources: int | None = None,
    sector_deg: tuple[float, float] | None = None,
    elevation_sector_deg: tuple[float, float] | None = None,
    taps: int | None = None,
    fractional_bandwidth: float = 0.0,
    calibrated: bool = False,
    method: str = "imbsbl",
) -> Estimate:
    """Find the sources and the coupling in one window of shape (elements, snapshots).

    The array is `geometry`, or else a uniform line at `spacing`. The other options are those of `Tracker`. `method`
    is the real-time ImBSBL, or a name from `doastream.dsp.methods`.
    """
    shape = np.shape(snapshots)
    if len(shape) != 2:
        raise ValueError(f"snapshots must have shape (elements, snapshots), got {shape}")
    elements, count = shape
    options = Options(
        spacing,
        sources,
        as_pair(sector_deg),
        taps,
        fractional_bandwidth,
        as_pair(elevation_sector_deg),
        calibrated,
        geometry,
    )
    if method != "imbsbl":
        from doastream.dsp.methods import estimate_with

        options.check_against(elements)
        exact = checked_finite(checked_snapshots(snapshots, elements), "snapshots")
        return estimate_with(method, exact @ exact.conj().T / count, count, options)

    setup, samples = setup_for(elements, options), as_snapshots(snapshots, elements)
    samples, scatter, unit = usable_scatter(snapshots, samples, scatter_of(samples))
    observation = Observation(
        setup, scatter, max(count * effective_share(samples), 1.0), lambda: first_half_of(samples)
    )
    found = review(observation, setup.equal_weighting, setup.first_belief)
    return silence(setup.first_belief) if found is None else reported(found, unit / count)[0]
