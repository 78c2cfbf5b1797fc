"""Noise that is stronger from some directions than from others, because it passed through the coupling."""

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.detection import LONGEST_COUNT
from doastream.dsp.imbsbl.likelihood import Split, explained_responses
from doastream.dsp.imbsbl.linalg import add_scaled, dot, solve, squared
from doastream.dsp.imbsbl.scan import Scan
from doastream.dsp.imbsbl.state import Window

_COLOUR_LAGS = 8  # C Cᴴ of five taps has this many.
LONG_ARRAY = 48  # On fewer elements, a cluster of sources is as smooth as coloured noise.
_GREATEST_COLOUR_VARIANCE = 2.5  # Over the mean noise squared.
HIGHEST_COLOUR = 9.0  # Over the mean noise.


@routine
def _lumpiness(window: Window, split: Split) -> tuple[float, float]:
    """Return the variance of the innovation's eigenvalues over their mean squared, less chance, and its error."""
    elements, size = len(window.weights), len(split.basis)
    explained, total = explained_responses(split), 0.0
    row = np.empty((1, elements), np.complex128)
    for m in range(elements):
        for n in range(elements):
            row[0, n] = window.covariance[m, n].conjugate()
        for j in range(size):
            add_scaled(row, 0, explained, j, -explained[j, m].conjugate())
        total += dot(row, 0, row, 0).real
    count = max(window.snapshots - size, 1.0)
    lumpiness = total / (split.spare * split.innovation_noise**2) - 1 - split.spare / count
    return lumpiness, 1.5 / count + 2 * np.sqrt(max(lumpiness, 0.0) / (split.spare * count))


@routine
def _coupled_noise(coupling: Complex, turns: Complex, cell: int, elements: int) -> float:
    """Return ‖Cᴴ a‖² / M: what a beam towards this cell takes in of unit noise that passed through the coupling."""
    total, reach = 0.0, len(coupling) - 1
    for m in range(elements):
        gain = 0j
        for lag in range(max(-reach, -m), min(reach, elements - 1 - m) + 1):
            gain += coupling[abs(lag)] * turns[cell * lag % len(turns)]
        total += squared(gain)
    return total / elements


@routine
def _dominant(split: Split) -> bool:
    """Return whether some source held stands far above all that is left."""
    strongest = 0.0
    for j in range(len(split.basis)):
        strongest = max(strongest, split.beams[j, j].real)
    return strongest > 2 * HIGHEST_COLOUR * split.plain_noise


@routine
def sources_look_like_noise(window: Window, split: Split) -> bool:
    """Return whether sources fill most dimensions and fade into the rest without a step, as coloured noise would."""
    faint = 0
    for j in range(len(split.basis)):
        faint += split.beam_whitener[j, j].real ** -2 < HIGHEST_COLOUR * split.plain_noise
    return 2 * len(split.basis) >= window.live > _COLOUR_LAGS and faint >= 3


@routine
def _fit_curve(shapes: Real, scan: Scan, noise: float) -> tuple[Real, float]:
    """Return the mix of the rows of `shapes` that best fits the scan over its mean, and the variance it explains."""
    size, cells = shapes.shape
    gram, overlap, seen = np.zeros((size, size)), np.zeros(size), 1e-9
    for cell in range(0, cells, 2):
        if scan.visible[cell] > 0.5:
            seen += 1
            for i in range(size):
                overlap[i] += shapes[i, cell] * (scan.innovation[cell] / noise - 1)
                for j in range(i + 1):
                    gram[i, j] += shapes[i, cell] * shapes[j, cell]
    for i in range(size):
        gram[i, i] += 0.003 * seen
    amounts, curve, explained = solve(gram, overlap)[0], np.ones(cells), 0.0
    for i in range(size):
        explained += amounts[i] * overlap[i] / seen
        for cell in range(cells):
            curve[cell] += amounts[i] * shapes[i, cell]
    # A mix of white and coupled noise has no less than none of either.
    physical = size > 2 or (amounts[0] > -1.2 and amounts[1] > 0)
    return curve, explained if physical else 0.0


@routine
def fit_floor(
    window: Window,
    split: Split,
    scan: Scan,
    coupling: Complex,
    pooled: bool,
    any_curve: bool,
    turns: Complex,
    floor: Real,
) -> None:
    """Set the noise expected in each cell of the scan.

    Noise that passed through the coupling has the spectrum |c(u)|². That curve is taken as the floor if it explains
    most of the structure that is left. With `any_curve` so is any that some coupling could give, so that the
    coupling need not be known yet.
    """
    cells, elements, noise = len(floor), len(window.weights), split.innovation_noise
    peak = 1.0
    for cell in range(cells):
        floor[cell] = 1
        peak = max(peak, scan.innovation[cell] / noise)
    too_flat = (peak - 1) ** 2 * min(window.snapshots, LONGEST_COUNT) < 12
    if too_flat or peak > HIGHEST_COLOUR or split.spare < _COLOUR_LAGS:
        return

    if not any_curve and not (pooled or _dominant(split)):
        return  # Taps that were fitted to part of a cluster would take the rest of it for noise.
    shapes = np.ones((_COLOUR_LAGS + 1 if any_curve else 2, cells))
    for cell in range(cells):
        if any_curve:
            for lag in range(len(shapes)):
                shapes[lag, cell] = turns[cell * lag % cells].real
        else:
            shapes[1, cell] = _coupled_noise(coupling, turns, cell, elements)
    curve, explained = _fit_curve(shapes, scan, noise)
    if not 0.45 * (peak - 1) ** 2 / elements < explained < _GREATEST_COLOUR_VARIANCE:
        return  # One more source would explain more, or no coupling is this strong.
    lumpiness, error = _lumpiness(window, split)
    share_needed = 0.55 if explained > 0.2 else 0.15  # A mild colour hides little, and much of it is at the ends.
    if explained < share_needed * (lumpiness - 2 * error):
        return
    for cell in range(cells):
        floor[cell] = max(curve[cell], 0.0) + (0.05 + 0.35 * np.sqrt(explained)) * max(curve[cell], 1.0)
