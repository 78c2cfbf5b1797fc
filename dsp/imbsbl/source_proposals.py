"""Proposals that change which sources a model holds."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from doastream.dsp.array import Real
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.hypothesis import Hypothesis, correlation_price
from doastream.dsp.imbsbl.noise import is_noise
from doastream.dsp.imbsbl.records import SOURCE, Table


def _weakest(best: Hypothesis, margin: float) -> int | None:
    """Return the source with the least support, if that is within `margin` of what is needed or below."""
    limit, sources = best.setup.needed_support + margin, best.sources
    if best.summary.least_support > limit:
        return None
    support = np.where(sources["wanted"], np.inf, sources["support"] + tuning.HYSTERESIS * sources["established"])
    return int(support.argmin()) if support.min() < limit else None


def pruned(best: Hypothesis) -> Hypothesis:
    """Drop the sources that pass neither test. They are the array's own error, however much they explain."""
    while (weakest := _weakest(best, -tuning.DOUBT_NATS)) is not None:
        best = best.with_sources(np.delete(best.sources, weakest))
    return best


def drop_weakest(best: Hypothesis) -> Iterator[Hypothesis]:
    if (weakest := _weakest(best, tuning.DOUBT_NATS)) is not None:
        yield best.with_sources(np.delete(best.sources, weakest))


def is_strong(best: Hypothesis) -> bool:
    """Return whether the scan's peak is too strong for the coupling to explain."""
    return best.peak_power > tuning.STRONG_SHARE * max(best.sources["level"].tolist(), default=0.0)


def add_strong(best: Hypothesis) -> Iterator[Hypothesis]:
    if best.rank[0] or (_is_promising(best) and is_strong(best)):
        yield from add_any(best)


def add_obvious(best: Hypothesis) -> Iterator[Hypothesis]:
    """Add a peak that is too high for channels of uneven noise to have made."""
    if best.summary.uneven_sigmas > tuning.UNEVEN_SIGMAS and best.summary.peak_level > tuning.UNEVEN_LEVEL:
        yield from add_any(best)


def add_any(best: Hypothesis) -> Iterator[Hypothesis]:
    setup, summary, missing = best.setup, best.summary, best.rank[0]
    real = _is_promising(best) and not is_noise(best)
    counted = setup.options.sources is not None
    # With a count, only a source outside the sector is added freely, to keep it out of the way.
    if real and not (counted and setup.cell_angles[2, summary.peak_cell]) and _has_room(best, 1 + missing):
        yield best.with_sources(_added(best, setup.aperture.cells[:, summary.peak_cell]))
    if missing:
        yield _with_wanted(best)
    elif counted and real:
        weakest = np.where(best.sources["wanted"], best.sources["level"], np.inf).argmin()
        if best.sources["level"][weakest] < summary.peak_level:
            yield _with_wanted(best.with_sources(np.delete(best.sources, weakest)))


def _is_promising(best: Hypothesis) -> bool:
    return best.summary.peak_support > best.setup.needed_support - tuning.DOUBT_NATS


def _has_room(best: Hypothesis, sources: int = 1) -> bool:
    columns = len(best.basis) + sources * best.setup.geometry.polarisation_count
    return len(best.sources) + sources <= best.setup.most_sources and columns < best.window.live


def _added(best: Hypothesis, cell: Real, wanted: bool = False) -> Table:
    u, v, w = cell[:3].tolist()
    sources = np.zeros(len(best.sources) + 1, SOURCE)
    sources.view(np.uint8)[: best.sources.nbytes] = best.sources.view(np.uint8)  # Ten times as fast as field by field.
    new = sources[-1]
    new["u"], new["v"], new["w"], new["wanted"] = u, v, w, wanted
    new["angles"], new["orders"], new["noise_colour"] = min(best.setup.geometry.shape, 2), 1, 1.0
    return sources


def _with_wanted(best: Hypothesis) -> Hypothesis:
    """Add the best candidate in the sector, however poor, because the caller has given the count."""
    aperture, summary = best.setup.sector_aperture, best.summary
    if aperture.cells.shape != best.setup.aperture.cells.shape:
        summary = best.with_sources(best.sources, aperture=aperture).summary
    echo = summary.echo_support > summary.peak_support < best.setup.needed_support
    cell = aperture.cells[:, summary.echo_cell if echo else summary.peak_cell]
    return best.with_sources(_added(best, cell, wanted=True), best.correlated or (echo and _may_correlate(best, 1)))


def add_strong_echo(best: Hypothesis) -> Iterator[Hypothesis]:
    """The coupling can leave much of a near source unexplained, but not of a far one."""
    if best.summary.misfit > tuning.GROSS_MISFIT and not best.sources["near"].any():
        yield from add_echo(best)


def add_echo(best: Hypothesis) -> Iterator[Hypothesis]:
    """Add rays with the waveform of a source held. They mask each other, so a few are tried together."""
    rival, needed = best, best.setup.needed_support
    for _ in range(0 if best.setup.options.sources else tuning.ECHOES_TOGETHER):
        if rival.summary.echo_support < needed - tuning.ECHO_DOUBT_NATS or not _has_room(rival):
            return
        cell = best.setup.aperture.cells[:, rival.summary.echo_cell]
        rival = rival.with_sources(_added(rival, cell), _may_correlate(rival, 1))
        yield rival


def _may_correlate(best: Hypothesis, more_sources: int = 0) -> bool:
    """Return whether there are snapshots enough to measure the correlation of every pair of columns."""
    return best.window.snapshots >= len(best.basis) + more_sources * best.setup.geometry.polarisation_count + 2


def toggle_correlation(best: Hypothesis) -> Iterator[Hypothesis]:
    if (best.summary.correlation_support > correlation_price(2)) != best.correlated and (
        best.correlated or _may_correlate(best)
    ):
        yield best.with_sources(best.sources, not best.correlated)


def merge_rays(best: Hypothesis) -> Iterator[Hypothesis]:
    """Join two correlated sources within one beam. Each can seem needed only because it cancels part of the other."""
    sources = best.sources
    for first, second in itertools.combinations(range(len(sources) * best.correlated), 2):
        pair = sources[[first, second]]
        if (
            math.hypot(*(np.ptp(pair[axis]) for axis in "uvw")) < best.setup.geometry.beamwidth
            and not pair["wanted"].any()
        ):
            merged = np.delete(sources, second)
            for axis in "uvw":
                merged[axis][first] = pair[axis].mean()
            yield best.with_sources(merged)


def lower_to_horizon(best: Hypothesis) -> Iterator[Hypothesis]:
    """A level array barely measures elevation near the horizon, so there it is fitted only if the evidence shows it."""
    if not best.setup.geometry.is_level:
        return
    offsets = [(0.0, 0.0), *best.setup.aperture.lobes.tolist()]  # A grating lobe on the horizon fits as well, for less.
    for (index, source), (du, dv) in itertools.product(enumerate(best.sources), offsets):
        u, v = source["u"] + du, source["v"] + dv
        radius, reach = math.hypot(u, v), math.sqrt(2 * tuning.PART_PRICE) * source["direction_std"]
        if source["angles"] == 2 and radius > max(1 - reach, 0) and (radius < 1 + reach or not (du or dv)):
            sources = best.sources.copy()
            sources[["u", "v", "w", "angles"]][index] = (u / radius, v / radius, 0.0, 1)
            rival = best.with_sources(sources)
            if len(rival.solution.bearings) >= len(best.solution.bearings):  # It is still within the sector.
                yield rival


def lift_from_horizon(best: Hypothesis) -> Iterator[Hypothesis]:
    if best.setup.geometry.is_level and best.leaves_misfit:
        for index in np.flatnonzero(best.sources["angles"] == 1):
            sources = best.sources.copy()
            sources["angles"][index] = 2
            yield best.with_sources(sources)
