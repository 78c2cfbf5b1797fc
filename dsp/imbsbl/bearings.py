"""A fit in the user's terms: degrees, decibels, error bars, and each source's reasons for doubt."""

from typing import Any

import numpy as np

from doastream.dsp.array import Real
from doastream.dsp.compiled import routine, scalar_routine
from doastream.dsp.flags import Flag
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.columns import rim, spread_reach, tangent
from doastream.dsp.imbsbl.descent import Descent, inflation_of
from doastream.dsp.imbsbl.likelihood import Fit
from doastream.dsp.imbsbl.linalg import dot, squared
from doastream.dsp.imbsbl.records import Aperture, Table, Window
from doastream.dsp.imbsbl.support import correlation
from doastream.dsp.imbsbl.tuning import CHANCE_SIGMAS

FLAGS = (
    Flag.POOR_FIT,
    Flag.COHERENT_PATHS,
    Flag.GRATING_LOBE,
    Flag.BLIND_ANGLE,
    Flag.NOT_CONVERGED,
    Flag.WEAK_SOURCE,
    Flag.FEW_SNAPSHOTS,
    Flag.SMEARED,
    Flag.SOURCE_LIMIT,  # Only a review raises this one.
)


@scalar_routine
def claimed_power(fit: Fit, source: int) -> float:
    """Return the power that a source puts on all the channels. Two that cancel each other claim more than there is."""
    power = 1e-300
    for column in range(fit.columns.first[source], fit.columns.first[source + 1]):
        power += fit.powers[column, column].real * fit.gains[column]
    return float(power)


@scalar_routine
def _variance_parts(factor: Real, parameter: int, geometric: int) -> tuple[float, float]:
    """Return a parameter's variance for a known coupling, and what the coupling's uncertainty adds to it."""
    own = added = 0.0
    for row in range(parameter, geometric):
        own += factor[row, parameter] ** 2
    for row in range(geometric, len(factor)):
        added += factor[row, parameter] ** 2
    return own, added


@scalar_routine
def write_errors(sources: Table, window: Window, aperture: Aperture, descent: Descent, held_still: bool) -> None:
    """Fill in each source's variances, width and misfit."""
    fit, system, step = descent.fit, descent.system, descent.step
    polarisations, geometric = aperture.constants[0]["polarisations"], system.first[-1]
    for k in range(len(sources)):
        source, first = sources[k], system.first[k]
        # A wave that is δ from the centre has a mean n (n + 1) over its orders n of ⅔ (2π δ reach)².
        total, moment = 1e-300, 0.0
        for column in range(fit.columns.first[k], fit.columns.first[k + 1]):
            order = (column - fit.columns.first[k]) // polarisations
            power = fit.powers[column, column].real / (2 * order + 1)
            total, moment = total + power, moment + order * (order + 1) * power
        source["width"] = np.sqrt(1.5 * moment / total) / (2 * np.pi * spread_reach(aperture, source))

        inflation = inflation_of(step.left * system.surplus[k], step.free_dimensions)
        scale = (1 + tuning.MISFIT_IN_PHASE * (inflation - 1)) * source["noise_colour"]
        for slot in range(3):
            parameter, own, added = first + min(slot, source["angles"]), 0.0, 0.0
            if slot < source["angles"] or (slot == 2 and source["near"]):
                own, added = _variance_parts(step.factor, parameter, geometric)
            if not held_still:
                source["array_variances"][slot] = added * max(scale, descent.inflation)
            source["variances"][slot] = scale * own + source["array_variances"][slot]
            if slot < source["angles"]:  # The power within a spread is uneven by chance, which moves its centre.
                source["variances"][slot] += source["width"] ** 2 / window.snapshots
        source["covariance"] = 0.0
        for row in range(first + 1, len(step.factor) if source["angles"] == 2 else 0):
            source["covariance"] += scale * step.factor[row, first] * step.factor[row, first + 1]
        source["direction_std"] = np.sqrt(max(source["variances"][0], source["variances"][1]))
        source["curvature_std"] = np.sqrt(source["variances"][2])

        stray = (inflation - 1) * fit.split.noise_dimensions * fit.noise / window.snapshots
        held = min(claimed_power(fit, k), max(window.live - fit.split.outside_power, 1e-300))
        source["misfit"] = stray / (stray + held)


@scalar_routine
def angles_of(aperture: Aperture, u: float, v: float, w: float) -> tuple[float, float]:
    """Return a direction's azimuth and elevation in radians, or on a line its cone angle and 0."""
    dimensions, axes = aperture.constants[0]["dimensions"], aperture.constants[0]["axes"]
    if dimensions == 1:
        return np.arcsin(min(max(u, -1.0), 1.0)), 0.0
    if dimensions == 2:
        w = np.sqrt(max(1 - u * u - v * v, 0.0))
    x = u * axes[0, 0] + v * axes[1, 0] + w * axes[2, 0]
    y = u * axes[0, 1] + v * axes[1, 1] + w * axes[2, 1]
    z = u * axes[0, 2] + v * axes[1, 2] + w * axes[2, 2]
    return np.arctan2(-y, x), np.arctan2(z, np.hypot(x, y))


@routine
def _wrapped(angle: float) -> float:
    return float(angle - 2 * np.pi * np.rint(angle / (2 * np.pi)))


@scalar_routine
def in_sector(aperture: Aperture, u: float, v: float, w: float, slack: float) -> bool:
    """Return whether a direction is real, and within `slack` radians of the caller's sector."""
    constants = aperture.constants[0]
    azimuth, elevation = angles_of(aperture, u, v, w)
    return bool(
        u * u + v * v <= rim(aperture) ** 2
        and abs(_wrapped(azimuth - constants["azimuth_centre"])) <= constants["azimuth_reach"] + slack
        and abs(elevation - constants["elevation_centre"]) <= constants["elevation_reach"] + slack
    )


@scalar_routine
def _angle_errors(aperture: Aperture, source: Any, first: float, second: float) -> tuple[float, float]:
    """Return how far a change of the free angles moves the azimuth and elevation.

    Near the rim a slope would give no finite error, so both ends of the change are mapped, and the larger counts.
    """
    dimensions, u, v, w = aperture.constants[0]["dimensions"], source["u"], source["v"], source["w"]
    along, across = tangent(source, 0, dimensions), tangent(source, 1, dimensions)
    du, dv = first * along[0] + second * across[0], first * along[1] + second * across[1]
    dw, beyond = first * along[2] + second * across[2], max(np.hypot(u, v), 1.0)
    azimuth, elevation = angles_of(aperture, u, v, w)
    azimuth_error = elevation_error = 0.0
    for sign in (-1.0, 1.0):
        other = angles_of(aperture, u / beyond + sign * du, v / beyond + sign * dv, w + sign * dw)
        azimuth_error = max(azimuth_error, abs(_wrapped(other[0] - azimuth)))
        elevation_error = max(elevation_error, abs(other[1] - elevation))
    return azimuth_error, elevation_error


@scalar_routine
def _has_grating_lobe(aperture: Aperture, source: Any) -> bool:
    """Return whether the same response could come from another direction that the caller has not ruled out."""
    slack = CHANCE_SIGMAS * source["direction_std"]
    for lobe in range(len(aperture.lobes)):
        u, v = source["u"] + aperture.lobes[lobe, 0], source["v"] + aperture.lobes[lobe, 1]
        heard = np.sqrt(max(1 - u * u - v * v, 0.0)) >= aperture.constants[0]["least_lobe_gain"] * source["w"]
        if heard and np.hypot(u, v) < 1 + slack and in_sector(aperture, u, v, 0.0, slack):
            return True
    return False


@scalar_routine
def write_bearings(
    bearings: Table, window: Window, aperture: Aperture, descent: Descent, sources: Table, mean_noise: float
) -> int:
    """Fill in the sources that are reported, by ascending angle, and return how many they are."""
    constants, fit = aperture.constants[0], descent.fit
    shown, strongest = 0, 0.0
    for k in range(len(sources)):
        strongest = max(strongest, sources[k]["level"])
    for k in range(len(sources)):
        source = sources[k]
        first = np.sqrt(source["variances"][0])
        shared = source["covariance"] / first
        azimuth_std, elevation_std = _angle_errors(aperture, source, first, shared)
        if source["angles"] == 2:
            other = _angle_errors(aperture, source, 0.0, np.sqrt(max(source["variances"][1] - shared**2, 0.0)))
            azimuth_std, elevation_std = np.hypot(azimuth_std, other[0]), np.hypot(elevation_std, other[1])
        slack = CHANCE_SIGMAS * max(azimuth_std, elevation_std)
        inside = in_sector(aperture, source["u"], source["v"], source["w"], slack)
        if not (source["wanted"] if constants["counted"] else inside):
            continue

        power = 0.0
        gain = plain = 1e-300
        for column in range(fit.columns.first[k], fit.columns.first[k + 1]):
            wave_power = dot(fit.columns.waves, column, fit.columns.waves, column).real
            power += fit.powers[column, column].real * wave_power / len(window.weights)
            if column < fit.columns.first[k] + constants["polarisations"]:
                gain += fit.alignments[column] ** 2
                passed = 0.0
                for m in range(len(window.weights)):
                    passed += window.weights[m] * squared(fit.columns.waves[column, m])
                plain += passed**2
        echoed = False
        for other_source in range(len(sources)):
            if other_source != k:
                support, square = correlation(window, fit, k, other_source, constants["polarisations"])
                echoed |= support > tuning.CORRELATION_NATS and square > tuning.COHERENT_SQUARE
        few = window.snapshots <= max(tuning.FEW_SNAPSHOTS, 2 * len(sources))
        raised = (  # In the order of FLAGS.
            np.hypot(source["u"], source["v"]) > 1 + 2 * CHANCE_SIGMAS * source["direction_std"]  # No wave is so slow.
            or source["misfit"] > tuning.POOR_FIT_SHARE
            or claimed_power(fit, k) > tuning.MOST_CLAIMED_POWER * window.live,
            echoed,
            _has_grating_lobe(aperture, source),
            gain < tuning.BLIND_GAIN * plain,
            not descent.converged,
            source["support"] < constants["log_looks"] + tuning.ASKED_FOR_NATS or not inside,
            few and source["level"] < tuning.SIDELOBE_SHARE * strongest,
            source["width"] > tuning.WIDEST_BEAMS * constants["beamwidth"],
        )

        azimuth, elevation = angles_of(aperture, source["u"], source["v"], source["w"])
        centre, reach = constants["azimuth_centre"], constants["azimuth_reach"]
        angle_deg = np.degrees(_wrapped(centre + min(max(_wrapped(azimuth - centre), -reach), reach)))
        place = shown
        while place and bearings[place - 1]["angle_deg"] > angle_deg:
            bearings[place] = bearings[place - 1]
            place -= 1
        shown += 1
        bearing, measured = bearings[place], 1.0 if source["angles"] == 2 else np.nan
        centre, reach = constants["elevation_centre"], constants["elevation_reach"]
        bearing["angle_deg"], bearing["angle_std_deg"] = angle_deg, np.degrees(max(azimuth_std, 1e-12))
        bearing["elevation_deg"] = measured * np.degrees(min(max(elevation, centre - reach), centre + reach))
        bearing["elevation_std_deg"] = measured * np.degrees(max(elevation_std, 1e-12))
        bearing["snr_db"] = 10 * np.log10(power / mean_noise)
        distance = 1 / source["curvature"] if source["curvature"] > 0 else np.inf
        bearing["range_wavelengths"] = distance
        bearing["range_std_wavelengths"] = source["curvature_std"] * distance**2 if distance < np.inf else np.inf
        bearing["width_deg"] = np.degrees(source["width"] * max(azimuth_std, elevation_std) / source["direction_std"])
        bearing["flags"] = source["doubts"]
        for index in range(len(raised)):
            bearing["flags"] |= raised[index] << index
    return shown
