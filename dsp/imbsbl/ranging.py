"""Proposals that put a source in the near field, or take it out again."""

import math
from collections.abc import Iterator

import numpy as np
import scipy.fft

from doastream.dsp.array import Complex, Real, spherical_wave
from doastream.dsp.geometry import Shape
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.hypothesis import Hypothesis
from doastream.dsp.imbsbl.records import Table
from doastream.dsp.imbsbl.setup import Setup

_SAG_STEP_RAD = 1.5  # Between the curvatures of a scan. A descent crosses half of that with ease.
_MOST_SCAN_CELLS = 2**21
_FOCUS_PASSES = 3
_REFOCUS_CELLS, _REFOCUS_SHARE = 33, 0.4  # A local minimum's curvature is off by less than this share.
_START_COSINES = np.linspace(-0.75, 0.75, 4)


def _sag_rad(setup: Setup, curvature: float) -> float:
    """Return the phase that a curvature puts on the array's ends, at broadside."""
    return np.pi * curvature * (setup.geometry.aperture / 2) ** 2


def _may_range(best: Hypothesis) -> bool:
    setup = best.setup
    return best.window.live >= max(tuning.LEAST_ELEMENTS_FOR_RANGE, 2 * len(best.basis) + best.belief.count) and (
        _sag_rad(setup, setup.greatest_curvature) > tuning.LEAST_SAG_RAD
    )


def _with_curved(best: Hypothesis, sources: Table) -> Iterator[Hypothesis]:
    """Refit, and again without the curvatures that turn out to be unsure or too slight. Yield what is left, if any."""
    rival = best.with_sources(sources)
    doubtful = _doubtful(rival)
    if doubtful.any() and (rival.sources["near"] * ~doubtful > best.sources["near"]).any():
        rival = rival.with_sources(_flattened(rival.sources, doubtful))
    if not _doubtful(rival).any():
        yield rival


def _doubtful(best: Hypothesis) -> Table:
    curvature = best.sources["curvature"]
    sure = (curvature > tuning.CHANCE_SIGMAS * best.sources["curvature_std"]) & (
        curvature * _sag_rad(best.setup, 1.0) > tuning.LEAST_SAG_RAD
    )
    return np.asarray((best.sources["near"] > 0) & ~sure)


def _flattened(sources: Table, which: Table) -> Table:
    sources = sources.copy()
    sources["near"][which] = sources["curvature"][which] = 0
    return sources


def bring_near(best: Hypothesis) -> Iterator[Hypothesis]:
    if best.leaves_misfit and not best.sources["near"].all() and _may_range(best):
        sources = best.sources.copy()
        sources["near"] = 1
        yield from _with_curved(best, sources)


def send_far(best: Hypothesis) -> Iterator[Hypothesis]:
    if any(best.sources["near"].tolist()) and (doubtful := _doubtful(best)).any():
        yield best.with_sources(_flattened(best.sources, doubtful))


def focus(best: Hypothesis) -> Iterator[Hypothesis]:
    """Scan range against direction for a source that a plane wave explains little of.

    A near source lights many far-field beams, and no descent finds it from one of them.
    """
    setup = best.setup
    if max(best.sources["misfit"].tolist(), default=0) < tuning.GROSS_MISFIT or not _may_range(best):
        return
    steps = min(
        int(_sag_rad(setup, setup.greatest_curvature) / _SAG_STEP_RAD),
        _MOST_SCAN_CELLS // math.prod(setup.geometry.lattice.cells),
    )
    gross = np.flatnonzero((best.sources["misfit"] >= tuning.GROSS_MISFIT) & (best.sources["near"] == 0))
    curvatures, rival = np.linspace(0, setup.greatest_curvature, steps + 1), best
    # A far beam in a fan catches the waveforms of several near sources, so each focus builds on the last.
    for index in gross[-tuning.FOCUSED_TOGETHER :].tolist() if steps > 1 else ():
        source, seen = rival.sources[index], _seen(rival, index)
        starts = [np.array([source["u"], source["v"], source["w"]])]
        if setup.geometry.shape == Shape.LINE:  # A very near source's brightest beam is far from its direction.
            starts += [np.array([u, 0, math.sqrt(1 - u * u)]) for u in _START_COSINES]
        matches = [_best_match(setup, seen, start, curvatures) for start in starts]
        _, direction, curvature = max(matches, key=lambda match: match[0])
        for _ in range(_FOCUS_PASSES - 1):
            _, direction, curvature = _best_match(setup, seen, direction, curvatures)
        if curvature:
            sources = rival.sources.copy()
            sources[["u", "v", "w", "curvature", "near"]][index] = (*direction, curvature, 1)
            rival = next(_with_curved(rival, sources), rival)
            yield rival


def _best_match(setup: Setup, seen: Complex, direction: Real, curvatures: Real) -> tuple[float, Real, float]:
    """Return the power, direction and curvature of the wave that best matches a response, near `direction`."""
    places, lattice = setup.aperture.elements, setup.geometry.lattice
    waves = spherical_wave(direction @ places[:3], places[3], curvatures[:, None])[0]
    matched = (
        waves.conj()
        * seen
        * (places[4] == places[4, np.abs(seen).argmax()])
        / np.linalg.norm(waves, axis=1, keepdims=True)
    )
    image = np.zeros((len(curvatures), *lattice.cells), np.complex64)
    np.add.at(image, (np.arange(len(image))[:, None], *lattice.sites.T[:2]), matched.astype(np.complex64))
    powers = np.abs(scipy.fft.fft2(image))
    step, *cell = np.unravel_index(powers.argmax(), powers.shape)
    u, v = (
        direction[axis] + scipy.fft.fftfreq(lattice.cells[axis], lattice.steps[axis] or 1)[cell[axis]]
        for axis in (0, 1)
    )
    u, v = (
        each - period * round(each / period) if abs(each) > 1 and period < math.inf else each
        for each, period in zip((u, v), lattice.periods, strict=True)
    )
    beyond = max(math.hypot(u, v), 1)
    w = math.copysign(math.sqrt(max(1 - u * u - v * v, 0)), direction[2])
    return float(powers.max()), np.array([u / beyond, v / beyond, w]), float(curvatures[step])


def refocus(best: Hypothesis) -> Iterator[Hypothesis]:
    """Scan round each near source again, with the taps solved in each cell.

    Banded coupling passes a near source's wave a few elements along, and each such place is a local minimum.
    """
    belief, spacing = best.belief, best.setup.geometry.spacing
    if belief.model.inverted or not (spacing and belief.count and best.summary.inflation > tuning.ASTRAY_INFLATION):
        return
    sources, near = best.sources.copy(), np.flatnonzero(best.sources["near"])
    coefficients = None
    for index in near[np.argsort(sources["level"][near])].tolist():  # The strongest comes last, and gives the taps.
        sources["u"][index], sources["curvature"][index], coefficients = _best_coupled_match(best, index, spacing)
    if coefficients is not None:
        yield best.with_start(sources, coefficients)


def _best_coupled_match(best: Hypothesis, index: int, spacing: float) -> tuple[float, float, Complex]:
    """Return the u, curvature and taps that best match the response that follows a source's waveform."""
    source, lags, places = best.sources[index], best.belief.count, best.setup.aperture.elements
    seen = _seen(best, index) / np.maximum(best.window.weights, 1e-9) ** 2
    reach = lags * spacing * abs(source["curvature"]) + best.setup.geometry.beamwidth
    offsets = np.linspace(-1, 1, _REFOCUS_CELLS)
    near_cosines = (source["u"] + reach * offsets).clip(-1, 1)
    near_curvatures = (source["curvature"] * (1 + _REFOCUS_SHARE * offsets)).clip(0, best.setup.greatest_curvature)
    cosines, curvatures = np.reshape(np.meshgrid(near_cosines, near_curvatures), (2, -1, 1))
    waves = spherical_wave(cosines * places[0], places[3], curvatures)[0]
    shifted = np.zeros((len(waves), lags + 1, len(seen)), np.complex64)
    shifted[:, 0] = waves
    for lag in range(1, lags + 1):
        shifted[:, lag, lag:] += waves[:, :-lag]
        shifted[:, lag, :-lag] += waves[:, lag:]
    adjoint = shifted.conj() * (best.window.weights > 0)
    grams, matches = adjoint @ shifted.transpose(0, 2, 1), adjoint @ seen
    taps = np.linalg.solve(grams + 1e-3 * np.eye(lags + 1), matches[..., None])[..., 0]
    cell = int((matches.conj() * taps).real.sum(axis=1).argmax())
    return cosines.item(cell), curvatures.item(cell), np.asarray(taps[cell, 1:] / (taps[cell, 0] or 1), np.complex128)


def _seen(best: Hypothesis, index: int) -> Complex:
    """Return the response that follows a source's waveform, matched to the channels' noise."""
    count = best.setup.geometry.polarisation_count
    block = best.explained[count * best.sources["orders"][:index].sum() :][:count]
    return np.asarray(block[np.linalg.norm(block, axis=1).argmax()] * best.window.weights)
