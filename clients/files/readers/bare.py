"""Samples with no header, as GNU Radio's File Sink, UHD, rtl_sdr and hackrf_transfer write them.

The channels of a channel-major file that was cut begin later than its size implies.

The file is taken as one long sequence, in which the seams are the places where one channel seems to give way to the
next. A modulated signal shows a cut by recurring at another lag, and a tone by running on across the seams.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording, Segment, cut_short
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import TYPE_NAMES, SampleType, as_complex
from doastream.clients.files.samples import Samples, interleaved, stored

PAGE_BYTES = 4096  # A crash or a full disk leaves whole pages, and a weak or repeating signal may not show the cut.
LEAST_SNAPSHOTS = 256  # Fewer tell nothing reliably.
PROBE = 4096  # Samples. Enough to find a source 10 dB below the noise.
PROBE_PLACES = 16
FARTHEST_LAG = 1 << 25  # Beyond the seam. It bounds the search to a second or two.
LAGS_AT_ONCE = 1 << 16
CHANCE_RATIO = 40  # Chance matches are exponentially distributed: one in 2^40 passes this many times their median.
CLEAR_RATIO = 4
HORIZON = 32  # Samples that are predicted across a seam, from as many before it.
MOST_SEAMS = 16
LEAST_TURN_RAD = 0.05


def read_bare(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    """Among several files each is one channel, unless --layout says that each holds them all."""
    elements = options.elements if alone or options.layout else 1
    if options.dtype is None or elements is None:
        asks = {"--elements, the number of channels": elements, f"--dtype: {TYPE_NAMES}": options.dtype}
        missing = ", and ".join(ask for ask, given in asks.items() if given is None)
        raise ValueError(f"bare samples do not describe themselves; give {missing}")
    kind, region = SampleType.named(options.dtype), Region.of_file(path)
    if options.layout == "channel-major":
        return [_channel_major(path, kind, elements, options.snapshots)]
    form = f"bare {kind}" + ", interleaved" * (elements > 1)
    notes = [f"{note} (or --elements or --dtype is wrong)" for note in cut_short(region.size % (elements * kind.size))]
    return [Recording(path.name, form, [Segment(interleaved(region, kind, elements))], notes)]


def _channel_major(path: Path, kind: SampleType, elements: int, promised: int | None) -> Recording:
    region = Region.of_file(path)
    snapshots, spare_bytes = divmod(region.size, elements * kind.size)
    cure = "If it is truncated, give --snapshots, the number that each channel was to hold"
    if promised is None:
        if spare_bytes or not snapshots:
            raise ValueError(
                f"its {region.size:,} bytes are not {elements} equal channels of {kind}, as channel-major samples are; "
                f"check --elements and --dtype. {cure}"
            )
        if sign := sign_of_a_cut(interleaved(region, kind, 1), elements):
            raise ValueError(f"it is not {elements} channel-major channels of {snapshots:,} samples: {sign}. {cure}")
    elif region.size > promised * elements * kind.size:
        raise ValueError(f"it holds more than {elements} channels of {promised:,} samples; check --snapshots")
    samples = stored(region, kind.size, kind.decode, elements, stretch=promised or snapshots)
    notes = []
    if promised is None and not region.size % PAGE_BYTES:
        notes.append("only its size says where its channel-major channels begin; --snapshots rules out a cut")
    if promised and samples.snapshots < promised:
        notes.append(f"truncated: {samples.snapshots:,} of its {promised:,} snapshots reach its last channel")
    segment = Segment(replace(samples, full_scale=kind.full_scale))
    return Recording(path.name, f"bare {kind}, channel-major", [segment], notes)


def sign_of_a_cut(sequence: Samples, elements: int) -> str | None:
    """Return the evidence, in words, that these samples are not so many whole channels."""
    seam = sequence.snapshots // elements
    if seam < LEAST_SNAPSHOTS or elements < 2:
        return None
    seams = min(elements - 1, MOST_SEAMS)
    with np.errstate(all="ignore"):  # Silence and NaN give no evidence.
        if lag := _recurrence(sequence, seam, seams):
            return f"its signal recurs after {lag:,}, and not where the next channel should begin"
        if _runs_across_seams(sequence, seam, seams):
            return "its signal runs on unbroken where the next channel should begin"
    return None


def _read(sequence: Samples, start: int, stop: int) -> NDArray[np.complex128]:
    """Return samples less their mean, since an offset that all channels share is no signal."""
    samples = np.nan_to_num(as_complex(sequence.read(start, stop))[:, 0].astype(np.complex128), posinf=0, neginf=0)
    return np.asarray(samples - samples.mean())


def _recurrence(sequence: Samples, seam: int, seams: int) -> int | None:
    """Return the first lag at which a loud stretch of the first channel recurs, if it clearly does so at no seam."""
    size = min(PROBE, seam // 2)
    places = np.linspace(0, seam - size, PROBE_PLACES, dtype=int).tolist()
    energies = np.array([_energy(_read(sequence, place, place + size)) for place in places])
    start = places[np.argmax(energies > 0.7 * energies.max())]  # An early one, since the cut may have taken the rest.
    probe, last = _read(sequence, start, start + size), sequence.snapshots - size
    # Not only the first seam: the second channel may be dead, or two sources may cancel in it.
    at_seams = max(_matches(sequence, probe, start + seam * number, 1)[0] for number in range(1, seams + 1))
    by_chance = CHANCE_RATIO * np.median(_matches(sequence, probe, 0, min(LAGS_AT_ONCE, last)))
    if not 0 < (needed := max(by_chance, CLEAR_RATIO * at_seams)) < 1:
        return None
    for first in range(start + seam, min(start + seam + FARTHEST_LAG, last), LAGS_AT_ONCE):
        matches = _matches(sequence, probe, first, min(LAGS_AT_ONCE, last - first))
        if (clear := np.flatnonzero(matches > needed)).size:
            lag = int(first + clear[0] + matches[clear[0] : clear[0] + size].argmax() - start)
            # Two sources that cancel at the only seam do not cancel just beside it.
            return lag if seams > 1 or lag > seam + HORIZON else None
    return None


def _matches(sequence: Samples, probe: NDArray[np.complex128], start: int, count: int) -> NDArray[np.float64]:
    """Return the probe's squared coherence with the samples that begin at each of these places."""
    samples = _read(sequence, start, start + count + len(probe) - 1)
    size = 1 << len(samples).bit_length()
    products = np.fft.ifft(np.fft.fft(samples, size) * np.fft.fft(probe, size).conj())[:count]
    sums = np.concatenate([[0], np.cumsum(abs(samples) ** 2)])
    # The floor keeps rounding errors from passing for a match where the samples are silent.
    energies = np.maximum(sums[len(probe) :] - sums[:count], 1e-9 * sums[-1])
    return np.asarray(np.nan_to_num(abs(products) ** 2 / (_energy(probe) * energies)))


def _runs_across_seams(sequence: Samples, seam: int, seams: int) -> bool:
    """Return whether a tone shows a cut. In a whole file, one may run across a seam by the chance of its phase."""
    unbroken = [_is_unbroken(sequence, seam * number, min(seam, PROBE)) for number in range(1, seams + 1)]
    if all(unbroken):
        # If that was chance, each pair of neighbours ends with the phase difference that it began with.
        sizes = [size for size in (64, 256, 1024) if 4 * size <= seam]
        return any(_pair_changes(sequence, seam * number, seam, size) for number in range(seams) for size in sizes)
    # A file that was cut to exactly a half or a third has true seams among the false ones.
    period = unbroken.index(False) + 1
    pattern = [number % period != 0 for number in range(1, seams + 1)]
    return period > 1 and period < seams and unbroken == pattern


def _is_unbroken(sequence: Samples, seam: int, history: int) -> bool:
    """Return whether the samples before a seam predict those after it as well as they predict each other."""
    windows = sliding_window_view(_read(sequence, seam - history, seam + HORIZON), 2 * HORIZON)
    past, future = windows[:, :HORIZON], windows[:, HORIZON:]
    weights = np.linalg.lstsq(past[:-HORIZON], future[:-HORIZON], rcond=1e-6)[0]
    errors, energy = _energy(future - past @ weights), _energy(future[-1])
    return bool(errors[-1] < min(0.6 * energy, 2.2 * np.median(errors) + 1e-9 * energy))


def _pair_changes(sequence: Samples, start: int, seam: int, size: int) -> bool:
    """Return whether two channels' strongest tone has another phase difference at their starts than at their ends."""
    places = start + np.add.outer([0, seam - 3 * size, seam - 2 * size, seam - size], [0, seam])
    pieces = [[_read(sequence, at, at + size) for at in pair] for pair in places.tolist()]
    spectra = np.fft.fft(pieces * np.hanning(size))
    tone = spectra[..., abs(spectra).prod(axis=(0, 1)).argmax()]
    differences = tone[:, 1] / tone[:, 0]
    turn_rad, *wander_rad = abs(np.angle(differences[:-1] / differences[-1]))
    noise_rad = np.sqrt(4 * np.mean(np.median(abs(spectra) ** 2, axis=-1) / abs(tone) ** 2))
    return bool(turn_rad > 4 * max(noise_rad, *wander_rad) + LEAST_TURN_RAD)


def _energy(samples: NDArray[np.complex128]) -> Any:
    return (abs(samples) ** 2).sum(axis=-1)
