"""A second look at a search's result, for scenes in which a wrong model fits as well as the right one."""

import itertools
import math

import numpy as np

from doastream.dsp.array import Complex64, Real
from doastream.dsp.flags import Flag
from doastream.dsp.imbsbl.colour import HIGHEST_COLOUR, LONG_ARRAY
from doastream.dsp.imbsbl.report import SNR_DB, SOURCES, SUMMARY, Report
from doastream.dsp.imbsbl.state import Memory, Setup
from doastream.dsp.imbsbl.width import LEAST_COUNT_FOR_MOTION

WIDEST_BEAMS = 1.6  # Beyond this, a source's middle is placed worse than its error bar says.
WIDTH_DOUBT = 1.6  # A measured width may be this many times the true one.
PIECE_BEAMS = 3.0  # How far apart the pieces of one moving source may lie.
MOST_MOVED_SHARE = 0.33  # Of a source's power, between the halves. A sweep of about one beam moves this much.
SIDELOBE_SHARE = 0.02  # Of the highest beam. Sidelobes move with their source, and are no source themselves.
COLOUR_SIGMAS = 3.5
LEAST_STEP = 1.35  # Down from the faintest source's eigenvalue to the next.
_PROBE_BEAMS = np.linspace(-2, 2, 13)


def doubt_of(
    out: Report, scatter: Complex64, early: Complex64, count: float, setup: Setup, memory: Memory
) -> Flag | None:
    """Return a flag that the fit cannot raise. `early` is the scatter of the window's first half, or empty."""
    snr_db = out[SNR_DB, : int(out[SUMMARY, SOURCES])].tolist()
    if not snr_db:
        return None
    held = memory.sources[: memory.status["sources"].item()]
    widths = dict(zip(held["phase_step"].tolist(), held["width"].tolist(), strict=True))
    if _is_smeared(widths, setup.fractional_bandwidth, scatter, early, count):
        return Flag.SMEARED
    faint = sum(10 ** (each / 10) * len(scatter) < HIGHEST_COLOUR for each in snr_db)
    if faint and len(scatter) < LONG_ARRAY:
        # A short array cannot tell noise that passed through an unknown coupling from a few faint sources.
        live = memory.weights > 0
        values = np.linalg.eigvalsh((scatter * np.outer(memory.weights, memory.weights))[live][:, live])
        rest = values[: -len(held)].astype(np.float64)
        fades = faint >= 3 and len(rest) > 0 and values[len(rest)] < LEAST_STEP * rest[-1]
        # A strong source's spread, or a colour that the fit has allowed for, makes the rest uneven too.
        explained = (faint < len(snr_db) and any(widths.values())) or (memory.floor != 1).any()
        if fades or (not explained and _is_uneven(rest, count - len(held))):
            return Flag.WEAK_SOURCE
    return None


def _is_smeared(widths: dict[float, float], band: float, scatter: Complex64, early: Complex64, count: float) -> bool:
    """Return whether bandwidth or motion spreads a source too far. `widths` is by each source's phase step."""
    beam = 2 * math.pi / len(scatter)
    suspects = {place for place, width in widths.items() if width > beam / 2}
    if any(max(band * abs(place), widths[place] / WIDTH_DOUBT) > WIDEST_BEAMS * beam for place in suspects):
        return True
    for low, high in itertools.pairwise(sorted(widths)):
        if high - low < band * abs(low + high) / 2:  # These may be the two edges of one signal.
            return True
        if high - low < PIECE_BEAMS * beam:
            suspects |= {low, high}
    timed = len(early) > 0 and count >= LEAST_COUNT_FOR_MOTION
    return bool(timed and suspects and _has_swept(np.array(list(suspects)), scatter, early, count))


def _has_swept(places: Real, scatter: Complex64, early: Complex64, count: float) -> bool:
    """Return whether, round any of these phase steps, power left some beams and entered others between the halves.

    A neighbour that starts or stops does only one of the two.
    """
    elements = len(scatter)
    probes = places[:, None] + 2 * np.pi / elements * _PROBE_BEAMS
    waves = np.exp(-1j * np.outer(np.arange(elements), probes).astype(np.float32))
    whole, first = (_beam_powers(each, waves).reshape(probes.shape) for each in (scatter, early))
    halves, sidelobes = np.array([first, whole - first]), SIDELOBE_SHARE * whole.max() / 2
    own_shares = (halves - halves[::-1]).clip(min=0).sum(axis=2) / (halves + sidelobes).sum(axis=2)
    return bool(own_shares.min(axis=0).max() > MOST_MOVED_SHARE + 0.8 / math.sqrt(count))


def _beam_powers(scatter: Complex64, waves: Complex64) -> Real:
    """Return aᴴ S a for each column a, from the lower triangle of S."""
    below = (waves.conj() * (np.tril(scatter, -1) @ waves)).sum(axis=0)
    return np.asarray(2 * below.real + scatter.trace().real, np.float64)


def _is_uneven(eigenvalues: Real, count: float) -> bool:
    """Return whether they differ by more than those of white noise would, by John's test of sphericity."""
    size = len(eigenvalues)
    return size > 1 and bool(count * eigenvalues.var() > (size + 2 * COLOUR_SIGMAS) * eigenvalues.mean() ** 2)
