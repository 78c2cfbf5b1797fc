"""Compares one source's bearing with where it is known to be."""

import math

import numpy as np

from doastream.clients.calibration.listening import Heard
from doastream.clients.calibration.making import mirror_cure
from doastream.dsp.array import coupling_matrix, steering
from doastream.dsp.flags import Flag
from doastream.dsp.tracker import Tracker
from doastream.service.pipeline.array import Array
from doastream.service.pipeline.follower.saved_coupling import calibrated_coupling

TOLERANCE_DEG = 0.5  # About how well a source can be placed by hand.
LEAST_ANGLE_DEG = 5.0
FAINT_DB = 20.0  # Below the source. Few sites are free of echoes that are fainter than this.
LEAST_WAVE_SHARE = 0.75  # Of the signal's power. Coupling leaves about 0.9, and random phases on 8 elements about 0.4.


def check(heard: Heard, true_deg: float) -> str:
    """Return the good news, or raise ValueError with what is wrong and what cures it."""
    if abs(true_deg) < LEAST_ANGLE_DEG:
        raise ValueError(f"a mirror does not show at broadside; place the source {LEAST_ANGLE_DEG:g}° or more off it")
    made_at_deg = heard.settings.calibration and heard.settings.calibration.reference_angles_deg
    if made_at_deg and all(abs(true_deg - angle_deg) < LEAST_ANGLE_DEG for angle_deg in made_at_deg):
        raise ValueError(
            f"the calibration was made from a source at {made_at_deg[0]:+g}°, and agrees with it whatever is wrong; "
            f"place the source {LEAST_ANGLE_DEG:g}° or more from there"
        )
    heard.reference()  # Refuses a recording that does not hold one clear signal.
    array = Array(heard.settings, heard.span)
    options = array.options
    tracker = Tracker(
        len(array.channels),
        options.spacing,
        taps=options.taps,
        fractional_bandwidth=options.fractional_bandwidth,
        pooled=calibrated_coupling(array),  # As the service starts, or one source's coupling could pass for ghosts.
    )
    count = max(round(heard.effective_count), 1)
    found = tracker.update_covariance(heard.covariance(array) * count, count)
    cure = "run `doastream calibrate --update`" if heard.settings.calibration else "calibrate it"
    no_wave = ValueError(f"the signal does not look like a wave on this array; check the order of channels, and {cure}")
    if Flag.POOR_FIT in found.flags or not len(found.angles_deg):
        raise no_wave
    strongest = int(np.argmax(found.snr_db))
    found_deg, tolerance_deg = found.angles_deg[strongest], TOLERANCE_DEG + 3 * found.angle_std_deg[strongest]
    # With grating lobes, the tracker reports the twin that lies nearest to broadside.
    period = 1 / options.spacing
    sine = (math.sin(math.radians(true_deg)) + period / 2) % period - period / 2
    expected_deg = math.degrees(math.asin(sine))
    offset_deg, seen = found_deg - expected_deg, f"the source at {true_deg:+g}° is seen at {found_deg:+.2f}°"
    # On a small array, echoes and a strong coupling can fit channels of any phase, and the angle then means nothing.
    # So even an agreement needs one coupled wave to explain the signal, and advice to change a setting a plain one.
    agrees, elements = abs(offset_deg) <= tolerance_deg, len(array.channels)
    wave = steering(elements, found_deg, options.spacing, found.range_wavelengths[strongest])[:, 0]
    if agrees:
        wave = coupling_matrix(found.coupling, elements) @ wave
    signal = np.linalg.eigh(heard.covariance(array))[1][:, -1]
    if abs(np.vdot(wave, signal)) ** 2 < LEAST_WAVE_SHARE * np.vdot(wave, wave).real:
        raise no_wave
    if not agrees and abs(found_deg + expected_deg) < abs(offset_deg) / 2:
        raise ValueError(f"the array is mirrored: {seen}. {mirror_cure(array)}")
    below_db = found.snr_db[strongest] - found.snr_db
    others = [index for index in np.argsort(below_db) if index != strongest]
    beside = ", ".join(f"{found.angles_deg[index]:+.1f}° ({below_db[index]:.0f} dB down)" for index in others)
    if others and below_db[others[0]] < FAINT_DB:
        raise ValueError(
            f"{seen}, but not alone: there is more at {beside}. If nothing else is on the air, that is an echo here, "
            "or the ghost of one that went into the calibration. Move away from reflectors and check again; "
            "if it stays, calibrate afresh"
        )
    if agrees:
        return f"The array agrees: {seen}." + (f" Faint signals, echoes or ghosts lie at {beside}." if others else "")
    heading_deg = ((heard.settings.heading_deg or 0) - offset_deg) % 360
    raise ValueError(
        f"the array is offset by {offset_deg:+.2f}°: {seen}. If it is turned, set heading_deg = {heading_deg:.2f} "
        f"and read bearing_deg. If it is aimed right, check the spacing, then run `doastream calibrate "
        f"{'--update ' if heard.settings.calibration else ''}--angle {true_deg:g}`"
    )
