"""A fit as the `Estimate` that callers get."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.flags import Flag
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.bearings import FLAGS
from doastream.dsp.imbsbl.belief import Belief
from doastream.dsp.imbsbl.channels import chance_of_fit_nats
from doastream.dsp.imbsbl.columns import rim
from doastream.dsp.imbsbl.hypothesis import Hypothesis
from doastream.dsp.imbsbl.noise import holds_a_signal
from doastream.dsp.imbsbl.records import BEARING, Table
from doastream.dsp.imbsbl.review import Review, flag_bit
from doastream.dsp.results import Estimate


class Standing(NamedTuple):
    """The parts of an estimate that only a review changes."""

    coupling: Complex
    coupling_std: Real
    flags: tuple[Flag, ...] = ()  # Of the window, and of no source.
    shared_flags: tuple[Flag, ...] = ()  # Of every source.
    excluded_channels: tuple[int, ...] = ()


def reported(found: Review, noise_scale: float) -> tuple[Estimate, Standing]:
    """`noise_scale` turns a power in the scatter into one for each snapshot, in the input's units."""
    best, summary, size = found.best, found.best.summary, 2 * found.best.belief.count
    precision = best.belief.freedom.precision + best.solution.information[:size, :size] / summary.inflation
    flags = (Flag.DEAD_CHANNEL,) * found.dead + (Flag.FAULTY_CHANNEL,) * found.wrong
    excluded = tuple(np.flatnonzero(best.window.weights == 0).tolist()) if flags else ()
    flags += (Flag.POOR_FIT,) * _hides_the_strongest(best)
    taps, taps_std = best.belief.taps_at(best.solution.coefficients, precision)
    standing = Standing(taps, taps_std, flags, (Flag.UNCALIBRATED,) * _needs_calibration(best), excluded)
    return estimate_of(best.solution.bearings, summary.noise_power * noise_scale, summary.misfit, standing), standing


def _needs_calibration(best: Hypothesis) -> bool:
    """Return whether wrong phases could hide in the fit. A poor one shows them anyway."""
    misfit, channels = best.summary.misfit, best.window.live // best.setup.geometry.polarisation_count
    if best.setup.options.calibrated or misfit > tuning.POOR_FIT_SHARE:
        return False
    return (
        channels < tuning.LEAST_ELEMENTS_TO_VOUCH or chance_of_fit_nats(misfit, channels, best) < tuning.VOUCHING_NATS
    )


def _hides_the_strongest(best: Hypothesis) -> bool:
    """Return whether the strongest signal goes unreported because it fits no real direction."""
    if not len(best.sources):
        return holds_a_signal(best)
    if len(best.solution.bearings) == len(best.sources):
        return False
    strongest = best.sources[best.sources["level"].argmax()]
    return bool(math.hypot(strongest["u"], strongest["v"]) > rim(best.setup.aperture))


def estimate_of(bearings: Table, noise_power: float, misfit: float, standing: Standing) -> Estimate:
    source_flags, flags = _flags(tuple(bearings["flags"].tolist()), standing.shared_flags, standing.flags)
    return Estimate(
        bearings["angle_deg"],
        bearings["angle_std_deg"],
        bearings["snr_db"],
        bearings["range_wavelengths"],
        bearings["range_std_wavelengths"],
        standing.coupling.copy(),
        standing.coupling_std.copy(),
        noise_power,
        misfit,
        flags,
        standing.excluded_channels,
        bearings["width_deg"],
        bearings["elevation_deg"],
        bearings["elevation_std_deg"],
        source_flags,
    )


def silence(belief: Belief) -> Estimate:
    """Return the estimate for a window with too few live channels."""
    standing = Standing(*belief.taps, (Flag.DEAD_CHANNEL,), (), tuple(range(belief.model.geometry.elements)))
    return estimate_of(np.empty(0, BEARING), 0.0, 0.0, standing)


@functools.lru_cache(maxsize=1024)
def _flags(
    bits: tuple[int, ...], shared: tuple[Flag, ...], of_window: tuple[Flag, ...]
) -> tuple[tuple[tuple[Flag, ...], ...], tuple[Flag, ...]]:
    each = tuple((*(flag for flag in FLAGS if own & flag_bit(flag)), *shared) for own in bits)
    raised = {*of_window, *itertools.chain(*each)}
    return each, tuple(flag for flag in Flag if flag in raised)
