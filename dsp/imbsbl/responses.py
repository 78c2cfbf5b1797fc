"""The array's response to each source, h = C a(u, curvature), and its derivatives."""

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.state import Records


@routine
def wrapped(phase: float) -> float:
    """Return the phase's alias from -π to π."""
    return float(phase - 2 * np.pi * np.floor(phase / (2 * np.pi) + 0.5))


@routine
def sine_of(phase_step: float, spacing: float) -> float:
    return min(max(phase_step / (2 * np.pi * spacing), -1.0), 1.0)


@routine
def coupled_gain(coupling: Complex, phase_step: float) -> complex:
    """Return the factor by which coupling scales a far source's response, away from the array's ends."""
    twice_cosine = 2 * np.cos(phase_step)
    gain, before, present = complex(coupling[0]), 2.0, twice_cosine
    for lag in range(1, len(coupling)):
        gain += present * coupling[lag]
        before, present = present, twice_cosine * present - before
    return gain


@routine
def wavefronts(sources: Records, elements: int, spacing: float) -> Complex:
    """Return each source's uncoupled response. A wide source's is the mean over its width."""
    fronts, middle = np.empty((len(sources), elements), np.complex128), (elements - 1) / 2
    for k in range(len(sources)):
        source = sources[k]
        if source.curvature == 0:
            turn, value = np.exp(-1j * source.phase_step), np.exp(1j * source.phase_step * middle)
            for m in range(elements):
                fronts[k, m] = value
                value *= turn
        else:
            sine = sine_of(source.phase_step, spacing)
            for m in range(elements):
                position = spacing * (m - middle)
                along = position * source.curvature
                distance = np.sqrt(1 + along * (along + 2 * sine))
                phase = -2 * np.pi * position * (along + 2 * sine) / (1 + distance)
                fronts[k, m] = complex(np.cos(phase) / distance, np.sin(phase) / distance)
        if source.width:
            for m in range(elements):
                spread = 0.5 * source.width * (m - middle)
                fronts[k, m] *= np.sin(spread) / spread if spread else 1.0
    return fronts


@routine
def slopes(sources: Records, fronts: Complex, spacing: float) -> Complex:
    """Return ∂a/∂u of each source, then ∂a/∂curvature of each near source."""
    elements = fronts.shape[1]
    rows = len(sources)
    for k in range(len(sources)):
        rows += sources[k].near
    result = np.empty((rows, elements), np.complex128)
    middle, row = (elements - 1) / 2, len(sources)
    for k in range(len(sources)):
        if not sources[k].near:
            for m in range(elements):
                result[k, m] = complex(fronts[k, m].imag * (m - middle), fronts[k, m].real * (middle - m))
            continue
        sine = sine_of(sources[k].phase_step, spacing)
        for m in range(elements):
            position = spacing * (m - middle)
            along = position * sources[k].curvature
            distance = np.sqrt(1 + along * (along + 2 * sine))
            sag = position**2 * (1 - sine**2) / (distance * max(distance + 1 + along * sine, 1e-9))
            result[k, m] = fronts[k, m] * complex(-along / (2 * np.pi * spacing * distance**2), (middle - m) / distance)
            result[row, m] = fronts[k, m] * complex(-position * (along + sine) / distance**2, -2 * np.pi * sag)
        row += 1
    return result


@routine
def couple(fronts: Complex, coupling: Complex, weights: Real, target: Complex) -> None:
    """Write the weighted C a to the first rows of `target`, for as many rows a of `fronts` as fit."""
    elements, reach = len(weights), len(coupling) - 1
    padded = np.zeros(2 * (elements + 2 * reach))  # Real and imaginary parts in turn, as are the next two.
    by_real, by_imag = np.empty(2 * elements), np.empty(2 * elements)
    for k in range(min(len(fronts), len(target))):
        for m in range(elements):
            padded[2 * (reach + m)], padded[2 * (reach + m) + 1] = fronts[k, m].real, fronts[k, m].imag
        for n in range(2 * elements):
            by_real[n] = by_imag[n] = 0
        for lag in range(reach + 1):
            tap = coupling[lag] if lag else coupling[0] / 2
            if tap != 0:
                below, above = padded[2 * (reach - lag) :], padded[2 * (reach + lag) :]
                for n in range(2 * elements):
                    by_real[n] += tap.real * (below[n] + above[n])
                    by_imag[n] += tap.imag * (below[n] + above[n])
        for m in range(elements):
            real, imag = by_real[2 * m] - by_imag[2 * m + 1], by_real[2 * m + 1] + by_imag[2 * m]
            target[k, m] = complex(weights[m] * real, weights[m] * imag)
