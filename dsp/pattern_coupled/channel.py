"""Channel estimation for a wideband hybrid-MIMO link with a half-wavelength line array at each end."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.special
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Real, steering
from doastream.dsp.pattern_coupled.solver import solve

FALSE_TAP_CHANCE = 1e-3  # That noise alone makes any one delay tap look dominant.
NOISE_RANGE = (1.0, 2.0)  # Of the measured noise. Paths off the grid leave a residue that acts as more noise.

Solver = Callable[[Complex, Complex, float], Complex]


@dataclass(frozen=True, eq=False)
class Training:
    """What the two ends do in each pilot frame, the same on every subcarrier."""

    pilots: Complex  # (frames, transmit elements): the precoder times the pilot symbols.
    combiners: Complex  # (frames, receive elements, RF chains)


@dataclass(frozen=True, eq=False)
class ChannelEstimate:
    frequency_response: Complex  # (subcarriers, receive elements, transmit elements)
    delay_taps: NDArray[np.intp]  # The dominant ones, ascending. The rest are taken to be zero.
    arrival_deg: Real  # (arrivals,)
    departure_deg: Real  # (departures,)
    power: Real  # (arrivals, departures), summed over the taps.
    noise_power: float  # Per receive element and subcarrier.


def estimate_channel(
    received: Complex,
    training: Training,
    *,
    grid_shape: tuple[int, int] = (96, 24),
    beta: float = 0.01,
    solver: Solver | None = None,
) -> ChannelEstimate:
    """Estimate H from received[f, :, k] = combiners[f]ᴴ (H[k] pilots[f] + noise), where the noise is white.

    The noise is measured on the empty delay taps, so the channel must fill less than half of them.

    Args:
        received: Shape (frames, RF chains, subcarriers), with the subcarriers in the DFT's order.
        grid_shape: How many angles of arrival and of departure to try.
        beta: How strongly neighbouring angles are tied, from 0 to 1. Strong ties wear away the edges of
            clusters that are only a few cells wide.
        solver: Takes the place of pattern-coupled SBL, to compare with it. Given the dictionary, the measurements
            and the noise power, it returns the sparse weights.
    """
    _check(received, training)
    (frames, receivers, chains), transmitters = training.combiners.shape, training.pilots.shape[1]
    # Combiners that are not orthonormal colour the noise. With W = Q R, applying R⁻ᴴ whitens it.
    orthonormal, mixing = np.linalg.qr(training.combiners)
    whitened = np.linalg.solve(mixing.conj().mT, received).reshape(frames * chains, -1)
    by_delay = np.fft.ifft(whitened, norm="ortho")
    delay_taps, noise_power = _dominant_taps(by_delay)

    arrival_deg, departure_deg = (_grid_deg(points) for points in grid_shape)
    arrivals, departures = steering(receivers, arrival_deg), steering(transmitters, departure_deg).conj()
    dictionary = np.einsum("fca,fd->fcad", orthonormal.conj().mT @ arrivals, training.pilots @ departures)
    dictionary, measurements = dictionary.reshape(frames * chains, -1), by_delay[:, delay_taps]
    if len(delay_taps) == 0:
        weights = np.zeros((dictionary.shape[1], 0), np.complex128)
    elif solver is None:
        bounds = (NOISE_RANGE[0] * noise_power, NOISE_RANGE[1] * noise_power)
        weights = solve(dictionary, measurements, grid_shape, bounds, beta=beta).mean
    else:
        weights = solver(dictionary, measurements, noise_power)

    gains = weights.T.reshape(len(delay_taps), *grid_shape)
    taps = np.zeros((received.shape[2], receivers, transmitters), np.complex128)
    taps[delay_taps] = arrivals @ gains @ departures.T
    power = np.sum(np.abs(gains) ** 2, axis=0) / len(taps)
    response = np.fft.fft(taps, axis=0, norm="ortho")
    return ChannelEstimate(response, delay_taps, arrival_deg, departure_deg, power, noise_power)


def _grid_deg(points: int) -> Real:
    """Return angles that are evenly spaced in sine, as the array's beams are."""
    return np.asarray(np.degrees(np.arcsin((2 * np.arange(points) + 1) / points - 1)))


def _dominant_taps(by_delay: Complex) -> tuple[NDArray[np.intp], float]:
    """Return the taps that stand out of the noise, and the noise power. An empty tap's power is Gamma distributed."""
    rows = len(by_delay)
    power = np.mean(np.abs(by_delay) ** 2, axis=0)
    median, threshold = scipy.special.gammainccinv(rows, [0.5, FALSE_TAP_CHANCE]) / rows
    noise_power = max(np.median(power) / median, 1e-8 * power.max())  # The floor keeps noiseless input solvable.
    return np.flatnonzero(power > threshold * noise_power), float(noise_power)


def _check(received: Complex, training: Training) -> None:
    pilots, combiners = training.pilots, training.combiners
    if (received.ndim, pilots.ndim, combiners.ndim) != (3, 2, 3) or not (
        received.size and len(received) == len(pilots) == len(combiners) and received.shape[1] == combiners.shape[2]
    ):
        raise ValueError(
            "the shapes must be received (frames, chains, subcarriers), pilots (frames, transmit elements) and "
            f"combiners (frames, receive elements, chains), got {received.shape}, {pilots.shape} and {combiners.shape}"
        )
    if received.shape[2] < 3:
        raise ValueError(
            f"the noise is measured on empty delay taps, which takes 3 subcarriers, got {received.shape[2]}"
        )
    if not all(np.isfinite(values).all() for values in (received, pilots, combiners)):
        raise ValueError("the received signal and the training must not hold NaN or infinity")
    if not pilots.any() or np.any(np.linalg.matrix_rank(combiners) < combiners.shape[2]):
        raise ValueError("the pilots must not all be zero, and each frame's RF chains need independent combiners")
