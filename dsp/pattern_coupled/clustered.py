"""A simulated millimetre-wave link: a few clusters of rays, sounded through phase shifters."""

from dataclasses import dataclass

import numpy as np

from doastream.dsp.array import Complex, steering
from doastream.dsp.pattern_coupled.channel import Training

PHASES = np.array([1, 1j, -1, -1j])


@dataclass(frozen=True)
class ClusteredLink:
    receive_elements: int = 64
    transmit_elements: int = 16
    rf_chains: int = 4
    subcarriers: int = 256
    clusters: int = 4
    rays: int = 20  # In each cluster.
    spread_deg: float = 3.0  # RMS, of the rays round their cluster's centre, at both ends.
    delay_taps: int = 16  # The clusters' delays are spread evenly over this many samples.

    def draw_channel(self, rng: np.random.Generator) -> Complex:
        """Return H, shape (subcarriers, receive elements, transmit elements), with a mean |H|² of 1.

        No angle is on a grid and no delay is a whole number of samples. The pulse is a sinc.
        """
        shape = (self.clusters, self.rays)
        arrival_deg, departure_deg = (
            (rng.uniform(-60, 60, (self.clusters, 1)) + rng.laplace(0, self.spread_deg / np.sqrt(2), shape)).ravel()
            for _ in range(2)
        )
        delays = (rng.uniform(0, self.delay_taps - 1, (self.clusters, 1)) + rng.random(shape)).ravel()
        gains = (np.sqrt(rng.exponential(size=(self.clusters, 1))) * _gaussian(rng, shape)).ravel()
        by_subcarrier = gains * np.exp(-2j * np.pi * np.outer(np.fft.fftfreq(self.subcarriers), delays))
        arrivals = steering(self.receive_elements, arrival_deg)
        channel = (arrivals * by_subcarrier[:, None]) @ steering(self.transmit_elements, departure_deg).conj().T
        return np.asarray(channel / np.sqrt(np.mean(np.abs(channel) ** 2)))

    def sound(self, rng: np.random.Generator, channel: Complex, frames: int, snr_db: float) -> tuple[Complex, Training]:
        """Return what the RF chains receive from unit-power pilots, and the random two-bit phases that were used.

        `snr_db` is per receive element and subcarrier, before combining.
        """
        pilots = rng.choice(PHASES, (frames, self.transmit_elements)) / np.sqrt(self.transmit_elements)
        combiners = rng.choice(PHASES, (frames, self.receive_elements, self.rf_chains))
        at_elements = (channel @ pilots.T).T
        noise = 10 ** (-snr_db / 20) * _gaussian(rng, at_elements.shape)
        return combiners.conj().mT @ (at_elements + noise), Training(pilots, combiners)


def nmse(estimated: Complex, truth: Complex) -> float:
    """Return the squared error as a share of the true channel's energy."""
    return float((np.linalg.norm(estimated - truth) / np.linalg.norm(truth)) ** 2)


def _gaussian(rng: np.random.Generator, shape: tuple[int, ...]) -> Complex:
    return np.asarray((rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2))
