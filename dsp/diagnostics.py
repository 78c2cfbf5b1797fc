"""What a tracker can tell beyond its estimates. Nothing here is computed until somebody asks."""

from collections.abc import Sequence

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real, coupling_matrix
from doastream.dsp.imbsbl.descent import TAP_PRECISIONS
from doastream.dsp.imbsbl.fft import OVERSAMPLING, fft_turns
from doastream.dsp.imbsbl.inspection import Inspection, inspect
from doastream.dsp.imbsbl.memory import pooled_posterior
from doastream.dsp.imbsbl.report import BLIND_GAIN
from doastream.dsp.imbsbl.state import Memory, Setup
from doastream.dsp.options import Options
from doastream.dsp.results import ChannelDiagnostics, CouplingDiagnostics, CouplingState, Estimate, Spectrum

# Σ x xᴴ (lower triangle), the factor that makes it a mean in the input's units, the effective count, and the estimate.
NewestWindow = tuple[Complex64, float, float, Estimate]

_SETTLED_STD = 0.02  # Of the least certain tap.
_GAIN_ANGLES_DEG = np.linspace(-90, 90, 361)
_SMOOTH_ELEMENTS = 64  # A shorter array is scanned as finely as one of this size.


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
        misfit, misfit_without_coupling = newest[3].misfit, _inspect(newest, setup, memory).misfit_without_coupling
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
    scatter, to_mean, _, _ = newest
    excluded, power = memory.weights == 0, scatter.diagonal().real.astype(np.float64) * to_mean
    if excluded.all():
        return ChannelDiagnostics(_decibels(power), _decibels(power), excluded, 0.0)
    noise, _, threshold, _ = _inspect(newest, setup, memory)
    noise = np.where(excluded, power, noise * to_mean)
    return ChannelDiagnostics(_decibels(power), _decibels(noise), excluded, float(10 * np.log10(threshold)))


def spectrum(newest: NewestWindow, options: Options, setup: Setup, memory: Memory) -> Spectrum:
    """Return the paper's spectrum: each source's power at its angle, over the beam power of what is left."""
    estimate, elements = newest[3], len(memory.weights)
    low, high = np.sin(np.radians(options.sector))
    cells = int(np.clip(OVERSAMPLING * elements * options.spacing * (high - low), 361, 4097))
    angles_deg = np.union1d(np.degrees(np.arcsin(np.linspace(low, high, cells))), estimate.angles_deg)
    if not memory.weights.any():
        return Spectrum(angles_deg, np.zeros_like(angles_deg))
    residual = _inspect(newest, setup, memory).residual
    cycles = options.spacing * np.sin(np.radians(angles_deg))
    power = np.interp(cycles, np.arange(len(residual)) / len(residual), residual, period=1)
    power[np.searchsorted(angles_deg, estimate.angles_deg)] += elements * 10 ** (estimate.snr_db / 10)
    return Spectrum(angles_deg, _decibels(power))


def _inspect(newest: NewestWindow, setup: Setup, memory: Memory) -> Inspection:
    scatter, _, count, _ = newest
    return inspect(scatter, count, setup, memory, fft_turns(max(len(scatter), _SMOOTH_ELEMENTS)))


def _state(memory: Memory, std: Real) -> CouplingState:
    status = memory.status[0]
    if status["changed_windows"] > 0:
        return CouplingState.CHANGED
    if status["drifting_windows"] > 0:
        return CouplingState.DRIFTING
    return CouplingState.SETTLED if std.max() < _SETTLED_STD else CouplingState.LEARNING


def _condition_number(coupling: Complex, elements: int) -> float:
    """C's singular values fill the range of the coupled gain as the array grows, so 128 elements stand for more."""
    return float(min(np.linalg.cond(coupling_matrix(coupling, min(elements, 128))), 1e16))


def _decibels(power: Real) -> Real:
    return np.asarray(10 * np.log10(np.maximum(power, 1e-300)).clip(-30, 30))
