"""The sources' uncoupled responses A, and their derivatives.

A source is a block of columns: one for each polarisation and order. Order n is the point's response times the n-th
Legendre polynomial across the array, so that a few orders span every direction near the source. Columns in one group
may be correlated. Odd and even orders never are, which puts a spread source's direction at its centre.
"""

from typing import Any, NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Indices, Real, spherical_wave
from doastream.dsp.compiled import routine, scalar_routine
from doastream.dsp.imbsbl.records import Aperture, Table

routine(spherical_wave)
_LEAST_W = 0.1  # At the rim of a nearly flat array, w changes without limit as u and v do.


class Columns(NamedTuple):
    waves: Complex  # A, (columns, elements)
    group: Indices  # (columns,)
    first: Indices  # (sources + 1,): where each source's block starts.
    paths: Real  # (2, sources, elements): each element's lead in wavelengths, and its distance over the range.


class Slopes(NamedTuple):
    """The derivatives of A by each source's free angles and curvature, with a row for each column that they move."""

    rows: Complex
    column: Indices
    parameter: Indices
    first: Indices  # (sources + 1,): where each source's parameters start.
    rates: Real  # (parameters,): the RMS phase across the array that a unit of each brings, in radians.


@routine
def columns_of(aperture: Aperture, sources: Table, correlated: bool) -> Columns:
    places, polarisations = aperture.elements, aperture.constants[0]["polarisations"]
    elements = places.shape[1]
    first = np.zeros(len(sources) + 1, np.int64)
    for k in range(len(sources)):
        first[k + 1] = first[k] + polarisations * sources[k]["orders"]
    waves, group = np.zeros((first[-1], elements), np.complex128), np.empty(first[-1], np.int64)
    paths = np.empty((2, len(sources), elements))
    for k in range(len(sources)):
        source = sources[k]
        for column in range(first[k], first[k + 1]):
            odd = (column - first[k]) // polarisations % 2
            group[column] = 2 * k + 1 if odd else 0 if correlated else 2 * k
        reach = spread_reach(aperture, source)
        for m in range(elements):
            along = _along(places, m, source["u"], source["v"], source["w"])
            wave, paths[0, k, m], paths[1, k, m] = spherical_wave(along, places[3, m], source["curvature"])
            x = _along(places, m, source["spread_u"], source["spread_v"], source["spread_w"]) / reach
            lower, polynomial = 0.0, 1.0
            # A spread also tapers the mean response. From three orders on, the block spans that by itself.
            taper = 1 / (1 + (2 * np.pi * source["width"] * reach * x) ** 2 / 2) if source["orders"] == 2 else 1.0
            for order in range(source["orders"]):
                waves[first[k] + order * polarisations + int(places[4, m]), m] = (polynomial if order else taper) * wave
                lower, polynomial = polynomial, ((2 * order + 1) * x * polynomial - order * lower) / (order + 1)
    return Columns(waves, group, first, paths)


@scalar_routine
def spread_reach(aperture: Aperture, source: Any) -> float:
    """Return how far the array reaches from its centre along a source's spread, in wavelengths."""
    reach = 1e-9
    for m in range(aperture.elements.shape[1] if source["orders"] > 1 else 0):
        reach = max(
            reach, abs(_along(aperture.elements, m, source["spread_u"], source["spread_v"], source["spread_w"]))
        )
    return reach


@scalar_routine
def _along(places: Real, m: int, u: float, v: float, w: float) -> float:
    return float(places[0, m] * u + places[1, m] * v + places[2, m] * w)


@routine
def tangent(source: Any, angle: int, dimensions: int) -> tuple[float, float, float]:
    """Return how a source's direction moves with one of its free angles."""
    u, v, w = source["u"], source["v"], source["w"]
    if dimensions == 1 or (dimensions == 2 and source["angles"] == 2):
        return (0.0, 1.0, -v / max(w, _LEAST_W)) if angle else (1.0, 0.0, -u / max(w, _LEAST_W))
    level = np.hypot(u, v)
    cosine, sine = (u / level, v / level) if level > 0 else (1.0, 0.0)
    return (-w * cosine, -w * sine, level) if angle else (-sine, cosine, 0.0)


@routine
def slopes_of(aperture: Aperture, sources: Table, columns: Columns) -> Slopes:
    places, elements, size = aperture.elements, aperture.elements.shape[1], 0
    first = np.zeros(len(sources) + 1, np.int64)
    for k in range(len(sources)):
        first[k + 1] = first[k] + sources[k]["angles"] + sources[k]["near"]
        size += (first[k + 1] - first[k]) * (columns.first[k + 1] - columns.first[k])
    rows, rates = np.empty((size, elements), np.complex128), np.empty(first[-1])
    column_of, parameter_of = np.empty(size, np.int64), np.empty(size, np.int64)
    log_slope, row = np.empty(elements, np.complex128), 0
    for k in range(len(sources)):
        source, curvature = sources[k], sources[k]["curvature"]
        for parameter in range(first[k], first[k + 1]):
            du, dv, dw = tangent(source, parameter - first[k], aperture.constants[0]["dimensions"])
            total = 1e-30
            for m in range(elements):
                lead, distance = columns.paths[0, k, m], columns.paths[1, k, m]
                if parameter - first[k] < source["angles"]:
                    lead_slope = _along(places, m, du, dv, dw) / distance
                    distance_slope = -curvature * lead_slope
                else:
                    along = _along(places, m, source["u"], source["v"], source["w"])
                    distance_slope = (curvature * places[3, m] - along) / distance
                    lead_slope = -(places[3, m] + lead * distance_slope) / (1 + distance)
                log_slope[m] = complex(-distance_slope / distance, 2 * np.pi * lead_slope)
                total += lead_slope**2
            rates[parameter] = 2 * np.pi * np.sqrt(total / elements)
            for column in range(columns.first[k], columns.first[k + 1]):
                for m in range(elements):
                    rows[row, m] = log_slope[m] * columns.waves[column, m]
                column_of[row], parameter_of[row] = column, parameter
                row += 1
    return Slopes(rows, column_of, parameter_of, first, rates)


@routine
def moved_sources(aperture: Aperture, sources: Table, step: Real) -> Table:
    """Return the sources after a step in their parameters."""
    constants, moved, parameter = aperture.constants[0], sources.copy(), 0
    dimensions = constants["dimensions"]
    for k in range(len(sources)):
        source = moved[k]
        u, v, w = source["u"], source["v"], source["w"]
        for angle in range(source["angles"]):
            du, dv, dw = tangent(sources[k], angle, dimensions)
            u, v, w = u + step[parameter] * du, v + step[parameter] * dv, w + step[parameter] * dw
            parameter += 1
        if source["near"]:
            most = constants["greatest_curvature"]
            source["curvature"] = min(max(source["curvature"] + step[parameter], -most), most)
            parameter += 1
        if dimensions == 3 or source["angles"] < dimensions:
            length = np.sqrt(u * u + v * v + w * w)
            u, v, w = u / length, v / length, w / length
        else:  # It may pass the rim, where noise can put the best fit.
            u, v = (u, v) if source["near"] else likeliest_lobe(aperture, u, v)
            w = np.sqrt(max(1 - u * u - v * v, 0.0))
        source["u"], source["v"], source["w"] = u, v, w
    return moved


@scalar_routine
def likeliest_lobe(aperture: Aperture, u: float, v: float) -> tuple[float, float]:
    """Return, of the directions with this response, the real one that is nearest the sector's centre."""
    constants = aperture.constants[0]
    centre_u, centre_v = constants["centre_u"], constants["centre_v"]
    if abs(u - centre_u) > constants["period_u"]:
        u -= constants["period_u"] * np.rint((u - centre_u) / constants["period_u"])
    if abs(v - centre_v) > constants["period_v"]:
        v -= constants["period_v"] * np.rint((v - centre_v) / constants["period_v"])
    best_u, best_v, least = u, v, np.inf
    for lobe in range(-1, len(aperture.lobes)):
        other_u, other_v = (u + aperture.lobes[lobe, 0], v + aperture.lobes[lobe, 1]) if lobe >= 0 else (u, v)
        remoteness = (other_u - centre_u) ** 2 + (other_v - centre_v) ** 2
        if other_u**2 + other_v**2 > rim(aperture) ** 2:
            remoteness += 16  # More than that of any real direction.
        if remoteness < least:
            best_u, best_v, least = other_u, other_v, remoteness
    return best_u, best_v


@scalar_routine
def rim(aperture: Aperture) -> float:
    """Return the greatest length of (u, v) that a real source can seem to have: half a beam past the array's plane."""
    return float(1 + min(aperture.constants[0]["beamwidth"], 1.0) / 2)
