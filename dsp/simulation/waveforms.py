"""The signals themselves, a frame at a time and of unit power. Time is the first axis, as on the wire."""

import numpy as np

from doastream.dsp.array import Complex64, Real

# With 30.72 MS/s these are 5G NR's symbols at 30 kHz subcarrier spacing.
SUBCARRIERS = 1024
CYCLIC_PREFIX = 72
FRAME_SNAPSHOTS = SUBCARRIERS + CYCLIC_PREFIX


class Gaussian:
    """Independent circular Gaussian signals, low-pass filtered to a share of the sampled band."""

    def __init__(self, rng: np.random.Generator, columns: int, band_share: float = 1.0) -> None:
        self._rng, self._columns = rng, columns
        half_length = 0 if band_share == 1 else round(8 / band_share)
        taps = np.sinc(band_share * np.arange(-half_length, half_length + 1)) * np.hamming(2 * half_length + 1)
        self._history = self._white(len(taps) - 1)
        self._response = np.fft.fft(taps / np.linalg.norm(taps), FRAME_SNAPSHOTS + len(taps) - 1)[:, None]

    def next_frame(self) -> Complex64:
        """Return the shape (FRAME_SNAPSHOTS, columns)."""
        white, overlap = self._white(FRAME_SNAPSHOTS), len(self._history)
        if not overlap:
            return white
        joined = np.concatenate([self._history, white])
        self._history = joined[-overlap:]
        return np.fft.ifft(np.fft.fft(joined, axis=0) * self._response, axis=0)[overlap:].astype(np.complex64)

    def _white(self, count: int) -> Complex64:
        parts = self._rng.standard_normal((count, 2 * self._columns), np.float32)
        parts *= np.float32(np.sqrt(0.5))
        return parts.view(np.complex64)


class Ofdm:
    """QPSK on the subcarriers inside a band, one symbol with its cyclic prefix to a frame."""

    def __init__(self, rng: np.random.Generator, sample_rate_hz: float, bandwidth_hz: float, offset_hz: float) -> None:
        step_hz = sample_rate_hz / SUBCARRIERS
        count = max(1, round(bandwidth_hz / step_hz))
        self._rng = rng
        self._bins = round(offset_hz / step_hz - (count - 1) / 2) + np.arange(count)
        self.frequencies_hz: Real = step_hz * self._bins.astype(np.float64)  # From the centre frequency.

    def next_frame(self, responses: Complex64) -> Complex64:
        """Return a symbol as each element hears it, given the responses of shape (subcarriers in use, elements)."""
        symbols = np.exp(0.5j * np.pi * (self._rng.integers(4, size=(len(self._bins), 1)) + 0.5))
        spectrum = np.zeros((SUBCARRIERS, responses.shape[1]), np.complex64)
        spectrum[self._bins] = responses * (symbols / np.sqrt(len(self._bins))).astype(np.complex64)
        symbol = np.fft.ifft(spectrum, axis=0, norm="forward")
        return np.concatenate([symbol[-CYCLIC_PREFIX:], symbol]).astype(np.complex64, copy=False)
