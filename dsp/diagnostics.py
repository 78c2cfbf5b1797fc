"""What a tracker can tell beyond its estimates. Nothing here is computed until somebody asks."""

from collections.abc import Sequence

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real, coupling_matrix, steering
from doastream.dsp.imbsbl.descent import TAP_PRECISIONS
from doastream.dsp.imbsbl.memory import pooled_posterior
from doastream.dsp.imbsbl.report import BLIND_GAIN
from doastream.dsp.imbsbl.state import Memory, Setup
from doastream.dsp.imbsbl.update import inspect
from doastream.dsp.options import Options
from doastream.dsp.results import ChannelDiagnostics, CouplingDiagnostics, CouplingState, Estimate, Spectrum

# Σ x xᴴ (lower triangle), the factor that makes it a mean in the input's units, the effective count, and the estimate.
NewestWindow = tuple[Complex64, float, float, Estimate]

_SETTLED_STD = 0.02  # Of the least certain tap.
_GAIN_ANGLES_DEG = np.linspace(-90, 90, 361)
_CELLS_PER_BEAM = 8


def of_coupling(
    newest: NewestWindow | None, setup: Setup, memory: Memory, history: Sequence[tuple[float, Complex]]
) -> CouplingDiagnostics:
    coupling, covariance = pooled_posterior(memory)
    std = np.sqrt(np.concatenate([[0], covariance.diagonal().reshape(-1, 2).sum(axis=1)]))
    relative_std = std / np.sqrt(2) / np.maximum(np.abs(coupling), 1e-6)
    prior_scale = np.sqrt(TAP_PRECISIONS[: len(covariance)])
    doubt = np.linalg.eigvalsh(covariance * np.outer(prior_scale, prior_scale)).max(initial=0)

    phase_steps = 2 * np.pi * setup.spacing * np.sin(np.radians(_GAIN_ANGLES_DEG))
    gain = np.abs(2 * np.cos(np.outer(phase_steps, np.arange(len(coupling)))) @ coupling - 1) ** 2
    beside = np.pad(gain, 1, constant_values=np.inf)
    blind = (gain < BLIND_GAIN) & (gain < beside[:-2]) & (gain <= beside[2:])

    misfit = misfit_without_coupling = 0.0
    if newest is not None and memory.weights.any():
        scatter, _, count, estimate = newest
        misfit, misfit_without_coupling = estimate.misfit, inspect(scatter, count, setup, memory)[2]
    past = np.zeros((len(history), len(coupling)), np.complex128)
    for row, (_, taps) in zip(past, history, strict=True):
        row[: len(taps)] = taps[: len(row)]
    return CouplingDiagnostics(
        state=_state(memory, std),
        coupling=coupling,
        coupling_std=std,
        magnitude_db=_decibels(np.abs(coupling) ** 2),
        magnitude_std_db=20 * np.log10(1 + relative_std),
        phase_deg=np.degrees(np.angle(coupling)),
        phase_std_deg=np.minimum(np.degrees(relative_std), 180),
        determined=float(np.clip(1 - np.sqrt(doubt), 0, 1)),
        gain_angles_deg=_GAIN_ANGLES_DEG.copy(),
        gain_db=_decibels(gain),
        blind_angles_deg=_GAIN_ANGLES_DEG[blind],
        condition_number=_condition_number(coupling, len(memory.weights)),
        misfit=misfit,
        misfit_without_coupling=misfit_without_coupling,
        history_snapshots=np.array([snapshots for snapshots, _ in history]),
        history=past,
    )


def of_channels(newest: NewestWindow, setup: Setup, memory: Memory) -> ChannelDiagnostics:
    scatter, to_mean, count, _ = newest
    excluded, power = memory.weights == 0, scatter.diagonal().real.astype(np.float64) * to_mean
    if excluded.all():
        return ChannelDiagnostics(_decibels(power), _decibels(power), excluded, 0.0)
    noise, threshold, _ = inspect(scatter, count, setup, memory)
    noise = np.where(excluded, power, noise * to_mean)
    return ChannelDiagnostics(_decibels(power), _decibels(noise), excluded, float(10 * np.log10(threshold)))


def spectrum(newest: NewestWindow, options: Options, memory: Memory) -> Spectrum:
    """Return the paper's spectrum: each source's power at its angle, over the beam power of what is left."""
    scatter, to_mean, _, estimate = newest
    elements, weights = len(scatter), memory.weights
    low, high = options.sector
    sines = np.sin(np.radians([low, high]))
    cells = int(np.clip(_CELLS_PER_BEAM * elements * options.spacing * (sines[1] - sines[0]), 361, 2049))
    angles_deg = np.union1d(np.degrees(np.arcsin(np.linspace(*sines, cells))), estimate.angles_deg)
    if not weights.any():
        return Spectrum(angles_deg, np.zeros_like(angles_deg))

    lower = np.tril(scatter).astype(np.complex128) * to_mean / estimate.noise_power
    covariance = (lower + np.tril(lower, -1).conj().T) * np.outer(weights, weights)
    covariance *= np.mean(weights[weights > 0] ** -2.0)
    held = steering(elements, estimate.angles_deg, options.spacing, estimate.range_wavelengths)
    basis = np.linalg.qr(weights[:, None] * (coupling_matrix(estimate.coupling, elements) @ held))[0]
    looks = weights[:, None] * steering(elements, angles_deg, options.spacing)
    looks /= np.linalg.norm(weights)
    along = basis.conj().T @ looks
    looks -= basis @ along
    power = np.einsum("mi,mi->i", looks.conj(), covariance @ looks).real + (np.abs(along) ** 2).sum(axis=0)
    power[np.searchsorted(angles_deg, estimate.angles_deg)] += elements * 10 ** (estimate.snr_db / 10)
    return Spectrum(angles_deg, _decibels(power))


def _state(memory: Memory, std: Real) -> CouplingState:
    status = memory.status[0]
    if status["changed_windows"] > 0:
        return CouplingState.CHANGED
    if status["drifting_windows"] > 0:
        return CouplingState.DRIFTING
    return CouplingState.SETTLED if std.max() < _SETTLED_STD else CouplingState.LEARNING


def _condition_number(coupling: Complex, elements: int) -> float:
    """C's singular values fill the range of the coupled gain as the array grows, so 256 elements stand for more."""
    return float(min(np.linalg.cond(coupling_matrix(coupling, min(elements, 256))), 1e16))


def _decibels(power: Real) -> Real:
    return np.asarray(10 * np.log10(np.maximum(power, 1e-300)).clip(-30, 30))
