"""Picks one part of the band from every channel: a band-pass filter, of which only every D-th output is formed."""

import math

import numpy as np

from doastream.dsp.array import Complex64
from doastream.dsp.compiled import kernel
from doastream.dsp.hop_sum import Parts, as_parts

MAX_DECIMATION = 2**16
TRANSITION_SHARE = 0.3  # Of the bandwidth, centred on each edge.
STOPBAND_DB = 80.0  # The design's aim. A wide band, whose two skirts meet, reaches 70.


def check_band(offset_hz: float, bandwidth_hz: float, sample_rate_hz: float) -> None:
    if abs(offset_hz) + bandwidth_hz / 2 > sample_rate_hz / 2 * (1 + 1e-9):
        raise ValueError(
            f"a band of {bandwidth_hz:g} Hz at an offset of {offset_hz:g} Hz does not fit in the stream's "
            f"±{sample_rate_hz / 2:g} Hz; offset_hz counts from the centre frequency"
        )
    if bandwidth_hz * MAX_DECIMATION < sample_rate_hz:
        raise ValueError(
            f"bandwidth_hz must be at least {sample_rate_hz / MAX_DECIMATION:g} at this sample rate, "
            f"got {bandwidth_hz:g}"
        )


class BandFilter:
    """Gives about `bandwidth_hz` snapshots a second, however its input is cut.

    The band is not moved to 0 Hz: that would turn all channels alike, which a covariance does not see.
    """

    def __init__(self, elements: int, offset_hz: float, bandwidth_hz: float, sample_rate_hz: float) -> None:
        check_band(offset_hz, bandwidth_hz, sample_rate_hz)
        width = bandwidth_hz / sample_rate_hz
        decimation = max(int(1 / width + 1e-9), 1)
        # Kaiser's formulas for the length and shape of the window.
        overlap = math.ceil((STOPBAND_DB - 7.95) / (14.36 * TRANSITION_SHARE * width * decimation))
        lags = np.arange(overlap * decimation) - (overlap * decimation - 1) / 2
        low_pass = np.sinc(width * lags) * np.kaiser(len(lags), 0.1102 * (STOPBAND_DB - 8.7))
        weights = low_pass / low_pass.sum() * np.exp(-2j * np.pi * offset_hz / sample_rate_hz * lags)
        self.passes_dc = abs(offset_hz) < bandwidth_hz * (1 + TRANSITION_SHARE) / 2
        self._weights = np.ascontiguousarray(weights.reshape(overlap, decimation).T, np.complex64)
        self._open_sums = np.zeros((overlap, elements), np.complex64)
        self._position = 0

    def restart(self) -> None:
        """Forget the past. Nothing comes out until the filter is full, since a part of it would leak."""
        self._open_sums[:] = 0
        self._position = 0

    def feed(self, parts: Parts) -> Parts:
        snapshots = parts.astype(np.float32, copy=False).view(np.complex64)
        snapshots.flags.writeable = False  # One type of array, so one compilation.
        outputs = _filter(snapshots, self._weights, self._open_sums, self._position)
        self._position += len(parts)
        return as_parts(outputs)


@kernel
def _filter(snapshots: Complex64, weights: Complex64, open_sums: Complex64, position: int) -> Complex64:
    """Add each input to the outputs that it belongs to, so that no input has to be kept.

    Output k is Σ_i w[i] x[k D + i]. It grows in `open_sums[k % overlap]`, and `weights[i % D, i // D]` is w[i].
    """
    decimation, overlap = weights.shape
    elements = snapshots.shape[1]
    outputs = np.empty((len(snapshots) // decimation + 1, elements), np.complex64)
    terms = np.empty((overlap, elements), np.complex64)
    (newest, phase), start, done = divmod(position, decimation), 0, 0
    while start < len(snapshots):
        count = min(decimation - phase, len(snapshots) - start)
        np.dot(weights[phase : phase + count].T, snapshots[start : start + count], terms)
        slot = newest % overlap
        for age in range(min(overlap, newest + 1)):
            for m in range(elements):
                open_sums[slot, m] += terms[age, m]
            slot = slot - 1 if slot else overlap - 1
        start, phase = start + count, phase + count
        if phase == decimation:
            newest, phase = newest + 1, 0
            if newest >= overlap:
                slot = newest % overlap
                for m in range(elements):
                    outputs[done, m], open_sums[slot, m] = open_sums[slot, m], 0
                done += 1
    return outputs[:done]
