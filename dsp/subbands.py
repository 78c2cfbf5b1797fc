"""Picks one part of the band from every channel: a band-pass filter, of which only every D-th output is formed."""

import math
import weakref

import numpy as np

from doastream.dsp.array import Complex64
from doastream.dsp.compiled import kernel
from doastream.dsp.hop_sum import Parts, as_parts

MAX_DECIMATION = 2**16
TRANSITION_SHARE = 0.3  # Of the bandwidth, centred on each edge.
BATCH_INPUTS = 64  # A call to BLAS for fewer costs more than its arithmetic.
STOPBAND_DB = 80.0  # The design's aim. A wide band, whose two skirts meet, reaches 70.

# The weights that some filter is using. A retune, a restart or another stream takes them up without a new design.
_in_use: weakref.WeakValueDictionary[tuple[float, float], Complex64] = weakref.WeakValueDictionary()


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
        # Kaiser's formula for the length of the window.
        overlap = math.ceil((STOPBAND_DB - 7.95) / (14.36 * TRANSITION_SHARE * width * decimation))
        self.passes_dc = abs(offset_hz) < bandwidth_hz * (1 + TRANSITION_SHARE) / 2
        band = (offset_hz / sample_rate_hz, width)
        if (weights := _in_use.get(band)) is None:
            weights = _in_use[band] = _design(*band, decimation, overlap)
        self._weights = weights
        self._decimation, self._overlap = decimation, overlap
        self._open_sums = np.zeros((weights.shape[1], elements), np.complex64)
        self._position = 0

    def restart(self) -> None:
        """Forget the past. Nothing comes out until the filter is full, since a part of it would leak."""
        self._open_sums[:] = 0
        self._position = 0

    def feed(self, parts: Parts) -> Parts:
        snapshots = parts.astype(np.float32, copy=False).view(np.complex64)
        snapshots.flags.writeable = False  # One type of array, so one compilation.
        outputs = _filter(snapshots, self._weights, self._open_sums, self._position, self._decimation, self._overlap)
        self._position += len(parts)
        return as_parts(outputs)


def _design(offset: float, width: float, decimation: int, overlap: int) -> Complex64:
    """Take the band in cycles per sample. Row i holds the weight of a batch's input i in each output, oldest first."""
    lags = np.arange(overlap * decimation) - (overlap * decimation - 1) / 2
    low_pass = np.sinc(width * lags) * np.kaiser(len(lags), 0.1102 * (STOPBAND_DB - 8.7))
    weights = low_pass / low_pass.sum() * np.exp(-2j * np.pi * offset * lags)
    batch = min(max(BATCH_INPUTS // decimation, 1), overlap // 2)
    padded = np.pad(weights.reshape(overlap, decimation)[::-1].T, ((0, 0), (0, batch - 1)))
    return np.concatenate([np.roll(padded, step, axis=1) for step in range(batch)]).astype(np.complex64, "C")


@kernel
def _filter(
    snapshots: Complex64, weights: Complex64, open_sums: Complex64, position: int, decimation: int, overlap: int
) -> Complex64:
    """Add each input to the outputs that it belongs to, so that no input has to be kept.

    Output k is Σ_i w[i] x[k D + i], over `overlap` × D inputs. It grows in `open_sums[k % reach]`.
    """
    (batch_inputs, reach), elements = weights.shape, snapshots.shape[1]
    first = done = max(position // decimation - overlap + 1, 0)
    outputs = np.empty((len(snapshots) // decimation + 1, elements), np.complex64)
    terms = np.empty((reach, elements), np.complex64)
    term_parts, sum_parts, start = terms.view(np.float32), open_sums.view(np.float32), 0
    while start < len(snapshots):
        phase = (position + start) % batch_inputs
        count = min(batch_inputs - phase, len(snapshots) - start)
        np.dot(weights[phase : phase + count].T, snapshots[start : start + count], terms)
        oldest = (position + start - phase) // decimation - overlap + 1
        slot = done % reach
        for row in range(done - oldest, reach):
            for n in range(2 * elements):
                sum_parts[slot, n] += term_parts[row, n]
            slot = slot + 1 if slot + 1 < reach else 0
        start += count
        while (done + overlap) * decimation <= position + start:
            slot = done % reach
            for m in range(elements):
                outputs[done - first, m], open_sums[slot, m] = open_sums[slot, m], 0
            done += 1
    return outputs[: done - first]
