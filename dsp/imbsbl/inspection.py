"""A second look at the newest window, for the diagnostics."""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.compiled import kernel
from doastream.dsp.imbsbl.channels import can_measure_channels, channel_powers
from doastream.dsp.imbsbl.detection import threshold_snr
from doastream.dsp.imbsbl.likelihood import misfit_share, split_along, split_window
from doastream.dsp.imbsbl.scan import LEAST_VISIBLE, scan_residual
from doastream.dsp.imbsbl.state import Memory, Setup
from doastream.dsp.imbsbl.update import recall
from doastream.dsp.imbsbl.width import without_spread
from doastream.dsp.imbsbl.window import prepare


class Inspection(NamedTuple):
    noises: Real  # Of each channel in use, in the scatter's units.
    residual: Real  # The power that the sources leave in each cell of the scan, over the noise.
    threshold_snr: float
    misfit_without_coupling: float


@kernel
def inspect(scatter: Complex64, count: float, setup: Setup, memory: Memory, turns: Complex) -> Inspection:
    model = recall(memory, count, count)[0]
    window = without_spread(prepare(scatter, memory.weights, count), model, setup.spacing)
    split = split_window(window, model, setup.spacing)
    noises = channel_powers(window, split, split.plain_noise)[0]
    for m in range(len(noises)):
        noise = noises[m] if can_measure_channels(window, split) else split.plain_noise
        noises[m] = noise * window.unit / memory.weights[m] ** 2 if memory.weights[m] > 0 else 0.0
    scan, residual = scan_residual(window, split, turns), np.empty(len(turns))
    for cell in range(len(turns)):  # What the sources hide is taken to be noise.
        visible = min(scan.visible[cell] / LEAST_VISIBLE, 1.0)
        residual[cell] = max(scan.plain[cell] / split.plain_noise + 1 - visible, 0.01)
    uncoupled = split_along(window, split.fronts, model.coupling[:1])
    return Inspection(noises, residual, threshold_snr(window, split), misfit_share(uncoupled, count))
