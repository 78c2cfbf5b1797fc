"""Compares one source's direction with where it is known to be.

The estimator gives a bearing despite faults: it leaves out channels, learns a coupling and widens its error bars.
A check is there to find those faults, so it judges the fit by limits of its own.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from doastream.clients.calibration.listening import Heard
from doastream.clients.calibration.places import Place, cure_of, mirrors, separation
from doastream.dsp.array import Complex
from doastream.dsp.coupling import Impedance
from doastream.dsp.flags import Flag
from doastream.dsp.geometry import Geometry, Shape
from doastream.dsp.options import most_taps
from doastream.dsp.results import CouplingKind, Estimate
from doastream.dsp.tracker import Tracker
from doastream.service.pipeline.array import Array
from doastream.service.pipeline.follower.saved_coupling import calibrated_coupling

TOLERANCE_DEG = 0.5  # About how well a source can be placed by hand.
LEAST_ANGLE_DEG = 5.0
FAINT_DB = 20.0  # Below the source. Few sites are free of echoes that are fainter than this.
MOST_MISFIT = 0.02  # 8° of phase error on every channel.
LEAST_WAVE_SHARE = 0.75  # Of the signal's power. Coupling leaves about 0.9, and random phases on 8 elements about 0.4.
MOST_LEARNED_SHARE = 0.6  # Of the numbers in one response. A coupling with more coefficients could hide any fault.
MIRROR_REACH = 0.15  # In direction cosines. A source that is further from its mirror image is not taken for it.


class _Fit(NamedTuple):
    found: Estimate
    coupling: Complex  # The matrix that may stand between a wave and the channels.
    least_share: float  # Of the signal, that one wave must explain through it.


def check(heard: Heard, true: Place) -> str:
    """Return the good news, or raise ValueError with what is wrong and what cures it."""
    array = Array(heard.settings, heard.span)
    geometry = array.geometry
    _require_a_telling_place(array, true)
    noise_share = heard.reference().error ** 2  # It refuses a recording that does not hold one clear signal.
    covariance = heard.covariance(array)
    found, coupling, least_share = _fit(array, covariance, max(round(heard.effective_count), 1))
    cure = "run `doastream calibrate --update`" if heard.settings.calibration else "calibrate it"
    left_out = ", ".join(str(array.channels[element]) for element in found.excluded_channels)
    if Flag.FAULTY_CHANNEL in found.flags:
        raise ValueError(f"the signal is not the others' wave on channels {left_out}; check their cables, and {cure}")
    no_wave = ValueError(
        f"the signal does not look like a wave on this array; check its description (--array) and the order of "
        f"channels, and {cure}"
    )
    if not len(found.angles_deg) or found.misfit > MOST_MISFIT or Flag.POOR_FIT in found.flags:
        raise no_wave

    strongest = int(np.argmax(found.snr_db))
    at = Place(found.angles_deg[strongest], np.nan_to_num(found.elevations_deg[strongest]))
    towards = at.direction(geometry)
    expected = max(true.look_alikes(geometry), key=lambda place: place.direction(geometry) @ towards)
    turn_deg = math.remainder(at.angle_deg - expected.angle_deg, 360)
    rise_deg = found.elevations_deg[strongest] - expected.elevation_deg  # NaN where the array does not measure it.
    placing_deg = TOLERANCE_DEG / math.cos(math.radians(expected.elevation_deg))
    is_turned = abs(turn_deg) > placing_deg + 3 * found.angle_std_deg[strongest]
    is_tilted = abs(rise_deg) > TOLERANCE_DEG + 3 * found.elevation_std_deg[strongest]
    agrees, seen = not (is_turned or is_tilted), f"the source at {true} is seen at {_words(found, strongest, 2)}"

    # On a small array, echoes and a strong coupling can fit channels of any phase, and the angle then means nothing.
    # So even an agreement needs one coupled wave to explain the signal, and advice to change a setting a plain one.
    waves = geometry.steering(*at[:2], found.range_wavelengths[strongest]).reshape(geometry.elements, -1)
    signal = np.linalg.eigh(covariance)[1][:, -1]
    if _share(signal, coupling @ waves if agrees else waves) < LEAST_WAVE_SHARE:
        raise no_wave
    reach = min(separation(geometry, towards, true.direction(geometry)) / 2, MIRROR_REACH)
    images = [(mirror, mirror.matrix @ true.direction(geometry)) for mirror in mirrors(array)]
    if not agrees and (likely := [mirror for mirror, image in images if separation(geometry, towards, image) < reach]):
        raise ValueError(f"the array is mirrored: {seen}. {cure_of(likely)}")
    faint = _faint_others(found, strongest, seen)
    sound = np.delete(np.arange(geometry.elements), found.excluded_channels)
    if _share(signal[sound], (coupling @ waves)[sound]) < least_share - noise_share:
        raise no_wave
    if agrees:
        dead = f" These channels are dead, and were left out: {left_out}." if left_out else ""
        return f"The array agrees: {seen}.{faint}{dead}"
    raise ValueError(_offset_words(array, true, seen, turn_deg if is_turned else 0, rise_deg if is_tilted else 0))


def _require_a_telling_place(array: Array, true: Place) -> None:
    geometry, calibration = array.geometry, array.settings.calibration
    towards = true.direction(geometry)
    if abs(math.remainder(true.angle_deg, 180)) < LEAST_ANGLE_DEG:
        raise ValueError(f"a mirror does not show at broadside; place the source {LEAST_ANGLE_DEG:g}° or more off it")
    if not (calibration and (angles_deg := calibration.reference_angles_deg)):
        return
    made_at = list(map(Place, angles_deg, calibration.reference_elevations_deg or [0.0] * len(angles_deg)))
    if all(place.direction(geometry) @ towards > math.cos(math.radians(LEAST_ANGLE_DEG)) + 1e-12 for place in made_at):
        raise ValueError(
            f"the calibration was made from a source at {made_at[0]}, and agrees with it whatever is wrong; "
            f"place the source {LEAST_ANGLE_DEG:g}° or more from there"
        )


def _fit(array: Array, covariance: Complex, count: int) -> _Fit:
    """Fit as the service does, but believe no impedances that this one source alone would have to vouch for."""
    geometry, pooled = array.geometry, calibrated_coupling(array)
    options = replace(array.options, sources=None, sector_deg=None, elevation_sector_deg=None)
    tracker = Tracker.with_options(geometry.elements, options, pooled)
    calibrated = tracker.coupling_matrix()
    found = tracker.update_covariance(covariance * count, count)
    if tracker.coupling_diagnostics().model == CouplingKind.BANDED or _can_test_impedances(geometry):
        return _Fit(found, tracker.coupling_matrix(), 0.0)
    if pooled and pooled.model == CouplingKind.IMPEDANCE:
        return _Fit(found, calibrated, 1 - MOST_MISFIT)
    options = replace(options, taps=most_taps(geometry.elements) if geometry.spacing else 1)
    tracker = Tracker.with_options(geometry.elements, options, pooled)
    return _Fit(tracker.update_covariance(covariance * count, count), tracker.coupling_matrix(), 0.0)


def _can_test_impedances(geometry: Geometry) -> bool:
    """A uniform line can do without them, so there they may have no more freedom than its taps."""
    most = most_taps(geometry.elements) - 1 if geometry.spacing else MOST_LEARNED_SHARE * (geometry.elements - 1)
    return len(Impedance(geometry).prior_std) <= most


def _share(signal: Complex, waves: Complex) -> float:
    """Return how much of the signal's power lies in the span of the waves, which are its polarisations."""
    return float(np.linalg.norm(np.linalg.qr(waves)[0].conj().T @ signal) / np.linalg.norm(signal)) ** 2


def _words(found: Estimate, source: int, decimals: int) -> str:
    angle_deg, elevation_deg = found.angles_deg[source], found.elevations_deg[source]
    return f"{angle_deg:+.{decimals}f}°" + f" and {elevation_deg:+.{decimals}f}° up" * math.isfinite(elevation_deg)


def _faint_others(found: Estimate, strongest: int, seen: str) -> str:
    """Return a sentence on any other sources, or raise ValueError unless they are faint."""
    below_db = found.snr_db[strongest] - found.snr_db
    others = [int(index) for index in np.argsort(below_db) if index != strongest]
    beside = ", ".join(f"{_words(found, index, 1)} ({below_db[index]:.0f} dB down)" for index in others)
    if others and below_db[others[0]] < FAINT_DB:
        raise ValueError(
            f"{seen}, but not alone: there is more at {beside}. If nothing else is on the air, that is an echo here, "
            "or the ghost of one that went into the calibration. Move away from reflectors and check again; "
            "if it stays, calibrate afresh"
        )
    return f" Faint signals, echoes or ghosts lie at {beside}." if others else ""


def _offset_words(array: Array, true: Place, seen: str, turn_deg: float, rise_deg: float) -> str:
    offsets, cures, settings = [], [], array.settings
    if turn_deg:
        offsets.append(f"{turn_deg:+.2f}°")
        heading_deg = ((settings.heading_deg or 0) - turn_deg) % 360
        cures.append(f"If it is turned, set heading_deg = {heading_deg:.2f} and read bearing_deg.")
    if rise_deg:
        offsets.append(f"{rise_deg:+.2f}° in elevation")
        cures.append("--elevation counts from the array's own x-y plane, so check that and the array's tilt.")
    flags = f"{'--update ' * bool(settings.calibration)}--angle {true.angle_deg:g}"
    if array.geometry.shape != Shape.LINE:
        flags += f" --elevation {true.elevation_deg:g}"
    return (
        f"the array is offset by {' and '.join(offsets)}: {seen}. {' '.join(cures)} "
        f"If it is aimed right, check the spacing, then run `doastream calibrate {flags}`"
    )
