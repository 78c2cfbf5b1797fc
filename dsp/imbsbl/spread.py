"""The proposal that widens a source, so that one which bandwidth or motion smears counts once.

From one covariance, a spread source looks like a close pair. So a spread is granted only as far as the stated
bandwidth, or a shift between the window's halves, accounts for it. Any more is left to be a second source.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from doastream.dsp.array import Real
from doastream.dsp.geometry import Shape
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.belief import HELD_STILL
from doastream.dsp.imbsbl.hypothesis import Hypothesis
from doastream.dsp.imbsbl.records import Model, Table
from doastream.dsp.imbsbl.solve import solve
from doastream.dsp.imbsbl.source_proposals import is_strong
from doastream.dsp.imbsbl.window import prepare
from doastream.dsp.scatter import in_full

_UNIFORM_RMS = 1 / math.sqrt(12)  # Of a span of 1.


def directions_of(sources: Table, shape: Shape) -> Real:
    """Return each source's direction on the axes that the array spans, shape (sources, 3)."""
    return np.column_stack([sources["u"], sources["v"], sources["w"] * (shape == Shape.SOLID)])


def widen(best: Hypothesis) -> Iterator[Hypothesis]:
    """Give one more order to the source beside the scan's peak."""
    setup, geometry = best.setup, best.setup.geometry
    if best.summary.peak_support < setup.needed_support - tuning.DOUBT_NATS or not len(best.sources):
        return
    u, v = setup.aperture.cells[:2, best.summary.peak_cell].tolist()
    places = zip(best.sources["u"].tolist(), best.sources["v"].tolist(), best.sources["width"].tolist(), strict=True)
    period = geometry.lattice.periods[0]
    apart, index = min(
        (math.hypot(math.remainder(u - at_u, period), v - at_v) - 2 * width, index)
        for index, (at_u, at_v, width) in enumerate(places)
    )
    source = best.sources[index]
    room = (
        source["orders"] < tuning.MOST_ORDERS and len(best.basis) + geometry.polarisation_count < best.window.live - 1
    )
    if apart > tuning.BESIDE_BEAMS * geometry.beamwidth or not (
        room and best.has_innovation and (best.free or is_strong(best))
    ):
        return

    if source["misfit"] > tuning.GROSS_MISFIT:  # Its further orders would only catch other sources' waveforms.
        return
    spread = _allowed_spread(best, index, np.array([u - source["u"], v - source["v"], 0.0]))
    # A spread puts this share of its power on order 1, and less on the others.
    if best.peak_power - 1 < source["level"] * _first_order_share(best, spread):
        yield from _widened(best, {index: spread})


def fill_band(best: Hypothesis) -> Iterator[Hypothesis]:
    """Give a first order to all the sources that the stated band spreads. A close pair hides it from the scan."""
    band, geometry = best.setup.options.fractional_bandwidth, best.setup.geometry
    if not (band and best.has_innovation):
        return
    squints = _UNIFORM_RMS * band * directions_of(best.sources, geometry.shape)
    spreads = {
        index: squint
        for index, (source, squint) in enumerate(zip(best.sources, squints, strict=True))
        if source["orders"] == 1
        and source["level"] * _first_order_share(best, squint) * math.sqrt(best.window.snapshots) > 1
    }
    if spreads and len(best.basis) + len(spreads) * geometry.polarisation_count < best.window.live - 1:
        yield from _widened(best, spreads)


def _widened(best: Hypothesis, spreads: dict[int, Real]) -> Iterator[Hypothesis]:
    sources = best.sources.copy()
    for index, spread in spreads.items():
        sources["orders"][index] += 1
        sources[["spread_u", "spread_v", "spread_w"]][index] = tuple(spread / np.linalg.norm(spread))
    rival = best.with_sources(sources)
    if 2 in sources["orders"]:
        rival = rival.with_sources(rival.sources)  # With the taper of the width that has now been measured.
    if not any(_is_too_wide(rival, index) for index in spreads):
        yield rival


def _first_order_share(best: Hypothesis, spread: Real) -> float:
    return float(2 * math.pi * _UNIFORM_RMS * np.linalg.norm(spread) / best.setup.geometry.beamwidth) ** 2


def _axis_of(best: Hypothesis, index: int) -> Real:
    return np.array(best.sources[["spread_u", "spread_v", "spread_w"]][index].tolist())


def _is_too_wide(best: Hypothesis, index: int) -> bool:
    source, allowed = best.sources[index], np.linalg.norm(_allowed_spread(best, index, _axis_of(best, index)))
    return bool(source["width"] > allowed + tuning.CHANCE_SIGMAS * source["direction_std"])


def split(best: Hypothesis) -> Iterator[Hypothesis]:
    """Make a pair of a source that has turned out wider than its band and its motion allow."""
    for index, orders in enumerate(best.sources["orders"].tolist()):
        if orders > 1 and len(best.sources) < best.setup.most_sources and _is_too_wide(best, index):
            sources = best.sources[[*range(len(best.sources)), index]]
            sources["orders"][[index, -1]], sources["wanted"][-1] = 1, 0
            for axis, offset in zip("uvw", best.sources["width"][index] * _axis_of(best, index), strict=True):
                sources[axis][[index, -1]] += (-offset, offset)
            yield best.with_sources(sources)


def join(best: Hypothesis) -> Iterator[Hypothesis]:
    """Make one wide source of pieces that were added before their sweep or their band showed."""
    found, geometry = pieces(best) or _within_a_spread(best), best.setup.geometry
    if not found or best.sources["wanted"].any():
        return
    directions = directions_of(best.sources[found], geometry.shape)
    centre = directions.mean(axis=0)
    farthest = max(directions - centre, key=lambda offset: offset @ offset)
    orders = int(best.sources["orders"][found].sum()) + 2  # Polynomials span a wide sweep less tightly than points do.
    if orders <= tuning.MOST_ORDERS and len(best.basis) + 2 * geometry.polarisation_count < best.window.live - 1:
        sources = np.delete(best.sources, found[1:])
        sources[["u", "v", "w", "orders"]][found[0]] = (*centre[:2], best.sources["w"][found].mean(), orders)
        sources[["spread_u", "spread_v", "spread_w"]][found[0]] = tuple(farthest / (np.linalg.norm(farthest) or 1))
        rival = best.with_sources(sources)
        if not _is_too_wide(rival, found[0]):
            yield rival


def _within_a_spread(best: Hypothesis) -> list[int]:
    """Return the widest source and those within its beam, if there are any."""
    sources = best.sources
    if len(sources) < 2 or max(sources["orders"].tolist()) == 1:
        return []
    widest = sources[sources["width"].argmax()]
    near = np.hypot(sources["u"] - widest["u"], sources["v"] - widest["v"]) < best.setup.geometry.beamwidth
    return np.flatnonzero(near).tolist() if near.sum() > 1 else []


def narrow(best: Hypothesis) -> Iterator[Hypothesis]:
    for index, orders in enumerate(best.sources["orders"].tolist()):
        if orders > 1:
            sources = best.sources.copy()
            sources["orders"][index] -= 1
            yield best.with_sources(sources)


def _early_sources(best: Hypothesis) -> Table | None:
    """Return the sources as the window's first half shows them, if it is known and long enough to tell."""
    early = best.data.observation.early
    if early is None or not _knows_motion(best):
        return None
    window = prepare(early, best.data.weighting, best.window.snapshots / 2)
    model = Model(best.sources, best.correlated, best.solution.coefficients, best.solution.coupling)
    return solve(window, best.setup.aperture, HELD_STILL, model).sources if window.unit > 0 else None


def _allowed_spread(best: Hypothesis, index: int, likely_axis: Real) -> Real:
    """Return the RMS spread that a source's band and motion account for, as a vector along the greater of the two."""
    geometry, early = best.setup.geometry, _early_sources(best)
    direction = directions_of(best.sources, geometry.shape)[index]
    if early is None:
        sweep = tuning.UNSEEN_MOTION_BEAMS * geometry.beamwidth * likely_axis / (np.linalg.norm(likely_axis) or 1)
    else:  # The first half's mean direction is a quarter of the sweep from the middle.
        sweep = 4 * (direction - directions_of(early, geometry.shape)[index])
    spans = np.array([best.setup.options.fractional_bandwidth * direction, sweep])
    lengths = np.linalg.norm(spans, axis=1)
    return np.asarray(
        tuning.SPREAD_ALLOWANCE * _UNIFORM_RMS * math.hypot(*lengths) * spans[lengths.argmax()] / (lengths.max() or 1)
    )


def pieces(best: Hypothesis) -> list[int]:
    """Return the neighbours that may be pieces of one signal: the edges of its band, or stretches of its sweep."""
    beamwidth, band = best.setup.geometry.beamwidth, best.setup.options.fractional_bandwidth
    places = list(zip(best.sources["u"].tolist(), best.sources["v"].tolist(), strict=True))
    widths, found, neighbours = best.sources["width"].tolist(), set(), []
    for (first, one), (second, other) in itertools.combinations(enumerate(places), 2):
        apart, width = math.dist(one, other), max(widths[first], widths[second])
        if apart < band * math.hypot(*one):
            found |= {first, second}
        elif apart < tuning.BESIDE_BEAMS * beamwidth + 2 * width:
            neighbours.append({first, second})
            found |= neighbours[-1] if width > tuning.WIDEST_BEAMS * beamwidth / 2 else set()
    if neighbours and _knows_motion(best):
        # Power left one beam and entered the other. A neighbour that starts or stops does only one of the two.
        shares = _early_shares(best)
        for pair in neighbours:
            low, high = sorted(shares[list(pair)])
            found |= pair if low < 0.5 - tuning.MOVED_SHARE and high > 0.5 + tuning.MOVED_SHARE else set()
    return sorted(found.union(*(pair for pair in neighbours if pair & found)))


def _early_shares(best: Hypothesis) -> Real:
    """Return the share of each source's beam power that came in the window's first half."""
    observation, beams = best.data.observation, best.responses(best.points(), best.solution.coupling)
    assert observation.early is not None
    early, whole = (
        ((beams.conj() @ in_full(scatter)) * beams).real.reshape(len(best.sources), -1).sum(axis=1)
        for scatter in (observation.early, observation.scatter)
    )
    return np.asarray(early / whole)


def _knows_motion(best: Hypothesis) -> bool:
    return best.window.snapshots >= tuning.LEAST_COUNT_FOR_MOTION and best.data.observation.early is not None
