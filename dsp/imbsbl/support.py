"""How surely a source is real, as -log of the chance that noise or misfit would look like it.

No array follows the model exactly, and what it adds to a strong source shares that source's waveform. So a source is
supported by its *innovation*: the part of its waveform that the others do not predict. A multipath ray has none. It is
supported if its direction holds an improbable share of all that has its waveform.

These tests only propose changes to the model. The evidence decides.
"""

from typing import Any

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.compiled import routine, scalar_routine
from doastream.dsp.imbsbl.columns import columns_of
from doastream.dsp.imbsbl.likelihood import Fit, Split, has_innovation
from doastream.dsp.imbsbl.linalg import add_scaled, adjoint, combine, dot, inner, orthonormalise, squared
from doastream.dsp.imbsbl.records import SOURCE, Aperture, Table, Window
from doastream.dsp.imbsbl.scan import beam_powers
from doastream.dsp.imbsbl.tuning import LONGEST_COUNT, SCAN_LOSS, STEADY_FACTOR, WEAKEST_ECHO, WEAKEST_ECHO_APART
from doastream.dsp.imbsbl.window import LOADING, ROUNDING, multiply, weigh


@routine
def tail_nats(level: float, count: float, dimensions: float) -> float:
    """Return -log P(a beam of noise is `level` times the mean of `dimensions` others), over `count` snapshots.

    This is the saddle-point form of the F distribution's tail.
    """
    if level <= 1 or count < 1 or dimensions <= 0:
        return 0.0
    count = min(count, LONGEST_COUNT)
    share = (level + dimensions) / (1 + dimensions)
    deviance = count * ((1 + dimensions) * np.log(share) - np.log(level))
    return float(max(deviance + np.log(np.sqrt(2 * np.pi * count) * (level - 1) / share), 0.0))


@scalar_routine
def _power(vectors: Complex) -> float:
    total = 0.0
    for j in range(len(vectors)):
        total += dot(vectors, j, vectors, j).real
    return total


@routine
def write_supports(sources: Table, fit: Fit, count: float, live: int, ample_support: float) -> None:
    """Fill in each source's support and level. One with ample support keeps both while its power is about the same."""
    split, first, noise = fit.split, fit.columns.first, fit.noise
    waveforms, leakage, gains = fit.waveforms, fit.leakage, fit.gains
    for k in range(len(sources)):
        source, whole, level = sources[k], 0.0, 0.0
        for column in range(first[k], first[k + 1]):
            whole += waveforms[column, column].real * gains[column]
            level += waveforms[column, column].real / (noise * leakage[column, column].real)
        steady = source["tested_level"] / STEADY_FACTOR < level < source["tested_level"] * STEADY_FACTOR
        if not (steady and source["support"] > ample_support):
            support, power = _source_support(split, first[k], first[k + 1] - first[k], whole, count, live)
            source["support"], source["level"], source["tested_level"] = support, power / noise, level


@routine
def _source_support(
    split: Split, first: int, size: int, whole: float, snapshots: float, live: int
) -> tuple[float, float]:
    """Return a source's support given all the others, and the power in each of its columns that only it explains.

    It has `size` columns from `first` on, and `whole` is all the power that it claims.
    """
    columns, dimensions = len(split.basis), split.noise_dimensions
    own = np.empty((size, columns), np.complex128)
    for i in range(size):  # Rows of the unmixing are blind to the other responses: they are what only this source has.
        for j in range(columns):
            own[i, j] = split.unmixing[first + i, j].conjugate()
    orthonormalise(own)
    mixing, power = adjoint(own), 0.0
    for i in range(size):
        for j in range(columns):
            mixing[j, i] = own[i, j]
            for k in range(columns):
                power += (own[i, j].conjugate() * split.beams[j, k] * own[i, k]).real
    above_noise = tail_nats(
        power / size / max(split.outside_power / dimensions, LOADING), size * snapshots, dimensions / size
    )
    support, count = above_noise if columns == size else 0.0, snapshots - columns + size
    if has_innovation(split, snapshots):
        # Given the other waveforms, the covariance of these is the inverse of their block of Z⁻¹.
        white = combine(adjoint(split.beam_whitener), adjoint(own))
        innovation = (_power(orthonormalise(white)) / size - 2 * ROUNDING * live) * (count - size) / count
        noise = max(split.innovation_power / dimensions, LOADING)
        support = max(support, tail_nats(innovation / noise, size * (count - size), dimensions / size))
    # A source with most of its support in its innovation is no echo.
    if whole > WEAKEST_ECHO * live and power > WEAKEST_ECHO_APART * live and above_noise > 2 * support:
        misfit = _power(combine(split.residual, mixing)) / (power * dimensions) + LOADING
        support = max(support, min(above_noise, tail_nats(power / size / misfit, float(size), dimensions / size)))
    return support, power / size


@scalar_routine
def correlation(window: Window, fit: Fit, first: int, second: int, polarisations: int) -> tuple[float, float]:
    """Return the support for a correlation between two sources' waveforms, and its square."""
    support = shared_power = first_power = second_power = 0.0
    for a in range(polarisations):
        i, j = fit.columns.first[first] + a, fit.columns.first[second] + a
        first_power, second_power = first_power + fit.powers[i, i].real, second_power + fit.powers[j, j].real
        for j in range(fit.columns.first[second], fit.columns.first[second] + polarisations):
            shared = squared(fit.waveforms[i, j] - fit.noise * fit.leakage[i, j])
            measured = min(shared / (fit.waveforms[i, i].real * fit.waveforms[j, j].real), 1 - 1e-3)
            support = max(support, -(window.snapshots - 1) * np.log(1 - measured))
            shared_power += shared
    return support, shared_power / (first_power * second_power)


@routine
def _highest_probe(
    weights: Real, aperture: Aperture, coupling: Complex64, basis: Complex, powers: Real
) -> tuple[int, Complex]:
    """Return the scan's highest cell, and an orthonormal basis of what the model lacks of its coupled response."""
    cell, source = int(powers.argmax()), np.zeros(1, SOURCE)
    source[0]["u"], source[0]["v"], source[0]["w"] = (
        aperture.cells[0, cell],
        aperture.cells[1, cell],
        aperture.cells[2, cell],
    )
    source[0]["orders"] = 1
    probe = weigh(multiply(coupling, columns_of(aperture, source, False).waves), weights)
    along = inner(basis, probe)
    for i in range(len(probe)):
        for j in range(len(along)):
            add_scaled(probe, i, basis, j, -along[j, i])
    orthonormalise(probe)
    return cell, probe


@routine
def _over_the_rest(power: float, total: float, size: int, dimensions: int) -> float:
    """Return the mean power in `size` dimensions over that in the others, given the total of them all."""
    return power / size * (dimensions - size) / max(total - power, 1e-3 * total, LOADING)


@routine
def write_peak(
    summary: Any,
    window: Window,
    aperture: Aperture,
    coupling: Complex64,
    split: Split,
    explained: Complex,
    least_support: float,
) -> None:
    """Fill in the cell, level and support of the best candidate with a waveform of its own.

    One that could not reach `least_support` is not tested exactly, and gets neither.
    """
    count, total = window.snapshots - len(explained), split.innovation_power
    powers = beam_powers(window, aperture, 1.0, explained, -1.0)
    if not has_innovation(split, window.snapshots):
        # So few snapshots give a new source no waveform of its own, so all that lies outside the span is scanned.
        strays = beam_powers(window, aperture, 0.0, split.strays, 1.0)
        for cell in range(len(powers)):
            powers[cell] += strays[cell]
        explained, count, total = explained[:0], window.snapshots, split.outside_power
    size, gain = aperture.constants[0]["polarisations"], 0.0
    for weight in window.weights:
        gain += weight**2
    at_best = 1 + SCAN_LOSS * (_over_the_rest(size * powers.max() / gain, total, size, split.noise_dimensions) - 1)
    if tail_nats(at_best, size * count, split.noise_dimensions / size - 1) < least_support:
        return
    cell, probe = _highest_probe(window.weights, aperture, coupling, split.basis, powers)
    image = multiply(window.covariance, probe)
    power = -_power(inner(probe, explained))
    for i in range(size):
        power += dot(probe, i, image, i).real - ROUNDING * window.live
    level = _over_the_rest(power, total, size, split.noise_dimensions)
    summary["peak_cell"], summary["peak_level"] = cell, level
    summary["peak_support"] = tail_nats(level, size * count, split.noise_dimensions / size - 1)


@routine
def best_echo(window: Window, aperture: Aperture, coupling: Complex64, split: Split, noise: float) -> tuple[int, float]:
    """Return the cell and support of the best candidate with the waveform of a source held."""
    cell, probe = _highest_probe(
        window.weights, aperture, coupling, split.basis, beam_powers(window, aperture, 0.0, split.strays, 1.0)
    )
    size, dimensions = len(probe), split.noise_dimensions
    power, total = _power(inner(probe, split.strays)), split.outside_power - split.innovation_power
    if power < WEAKEST_ECHO_APART * window.live / 3:  # It gains as the fit makes room for it.
        return cell, 0.0
    # The misfit is like a single snapshot of noise, however long the window is.
    among_misfit = tail_nats(_over_the_rest(power, total, size, dimensions), float(size), dimensions / size - 1)
    return cell, min(among_misfit, tail_nats(1 + power / size / noise, size * window.snapshots, dimensions / size))


@routine
def channel_noises(window: Window, basis: Complex, explained: Complex) -> Real:
    """Return the innovation's power in each channel, made up for the part that the span hides."""
    noises, columns = np.empty(len(window.weights)), len(basis)
    for m in range(len(noises)):
        innovation, visible = float(window.covariance[m, m].real), 1.0
        for j in range(columns):
            innovation -= squared(explained[j, m])
            visible -= squared(basis[j, m])
        noises[m] = (
            max(innovation / max(visible, 0.05), LOADING) * window.snapshots / max(window.snapshots - columns, 1.0)
        )
    return noises


@routine
def unevenness(window: Window, basis: Complex, explained: Complex) -> tuple[float, float]:
    """Return the variance of the log of the channels' noises, and what chance alone would make it."""
    noises, mean, square = channel_noises(window, basis, explained), 0.0, 0.0
    for m in range(len(noises)):
        if window.weights[m] > 0:
            mean += np.log(noises[m]) / window.live
            square += np.log(noises[m]) ** 2 / window.live
    return square - mean**2, 1 / max(min(window.snapshots, 4 * LONGEST_COUNT) - len(basis), 1.0)
