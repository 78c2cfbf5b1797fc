"""A tracker's setup and memory, made from and turned into what callers see."""

import math

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.imbsbl.descent import TAP_PRECISIONS
from doastream.dsp.imbsbl.fft import fft_turns
from doastream.dsp.imbsbl.pool import USUAL_TAPS
from doastream.dsp.imbsbl.state import SOURCE, STATUS, Memory, Setup
from doastream.dsp.options import Options, most_sources, most_taps
from doastream.dsp.results import PooledCoupling


def setup_for(elements: int, options: Options) -> Setup:
    low, high = (2 * math.pi * options.spacing * math.sin(math.radians(edge)) for edge in options.sector)
    return Setup(
        spacing=float(options.spacing),
        sector_centre=(low + high) / 2,
        sector_half_width=(high - low) / 2,
        sector_stated=options.sector_deg is not None,
        sources=int(options.sources or 0),
        most_sources=most_sources(int(elements)),
        taps=int(options.taps or 0),
        most_taps=most_taps(int(elements)),
        fractional_bandwidth=float(options.fractional_bandwidth),
    )


def fresh_memory(elements: int, setup: Setup, pooled: PooledCoupling | None) -> Memory:
    parameters = 2 * (setup.most_taps - 1)
    memory = Memory(
        status=np.zeros(1, STATUS),
        sources=np.zeros(setup.most_sources, SOURCE),
        coupling=np.zeros(setup.most_taps, np.complex128),
        weights=np.ones(elements),
        floor=np.ones(len(fft_turns(elements))),
        information=np.zeros((2, parameters, parameters)),
        information_mean=np.zeros((2, parameters)),
    )
    status = memory.status[0]
    memory.coupling[0] = status["inflation"] = 1
    status["taps"] = setup.taps or min(pooled.taps if pooled else USUAL_TAPS, setup.most_taps)
    if pooled is not None:
        _load(memory, pooled, measured=2 * (setup.taps - 1) if setup.taps else min(2 * pooled.taps, parameters))
    return memory


def pooled_in(memory: Memory) -> PooledCoupling:
    status = memory.status[0]
    size, part = 2 * status["taps"], int(status["drifting_windows"] > 0)  # With the tap that is measured but not used.
    information, information_mean = memory.information[part, :size, :size], memory.information_mean[part, :size]
    return PooledCoupling(
        int(status["taps"]), information.copy(), information_mean.copy(), float(status["pooled_snapshots"])
    )


def _load(memory: Memory, pooled: PooledCoupling, measured: int) -> None:
    size = len(pooled.information_mean)
    sound = (
        pooled.taps >= 1
        and 0 <= pooled.snapshots < math.inf
        and pooled.information.shape == (size, size)
        and np.isfinite(pooled.information).all()
        and np.isfinite(pooled.information_mean).all()
    )
    if not sound:
        raise ValueError("the pooled coupling is damaged: its sizes disagree, or it holds numbers that are not finite")
    size = min(size, measured)
    memory.information[0, :size, :size] = pooled.information[:size, :size]
    memory.information_mean[0, :size] = pooled.information_mean[:size]
    status = memory.status[0]
    status["pooled_snapshots"] = status["held_snapshots"] = pooled.snapshots
    coupling = pooled_posterior(memory)[0]
    memory.coupling[: len(coupling)] = coupling


def pooled_posterior(memory: Memory) -> tuple[Complex, Real]:
    """Return the pool's taps, and the covariance of their real and imaginary parts."""
    pooled = pooled_in(memory)
    size = 2 * (pooled.taps - 1)
    covariance = np.linalg.inv(pooled.information[:size, :size] + np.diag(TAP_PRECISIONS[:size]))
    mean = covariance @ pooled.information_mean[:size]
    return np.concatenate([[1], mean.view(np.complex128)]), np.asarray(covariance, np.float64)
