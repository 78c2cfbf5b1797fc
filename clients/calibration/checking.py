"""Compares one source's bearing with where it is known to be."""

import math

import numpy as np

from doastream.clients.calibration.listening import Heard
from doastream.clients.calibration.making import mirror_cure
from doastream.dsp.array import coupling_matrix, steering
from doastream.dsp.flags import Flag
from doastream.dsp.tracker import Tracker
from doastream.service.pipeline.array import Array

TOLERANCE_DEG = 0.5  # About how well a source can be placed by hand.
LEAST_ANGLE_DEG = 5.0
LEAST_WAVE_SHARE = 0.75  # Of the signal's power. Coupling leaves about 0.9, and random phases on 8 elements about 0.4.


def check(heard: Heard, true_deg: float) -> str:
    """Return the good news, or raise ValueError with what is wrong and what cures it."""
    if abs(true_deg) < LEAST_ANGLE_DEG:
        raise ValueError(f"a mirror does not show at broadside; place the source {LEAST_ANGLE_DEG:g}° or more off it")
    heard.reference()  # Refuses a recording that does not hold one clear signal.
    array = Array(heard.settings, heard.span)
    options = array.options
    tracker = Tracker(
        len(array.channels), options.spacing, taps=options.taps, fractional_bandwidth=options.fractional_bandwidth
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
    if agrees:
        return f"The array agrees: {seen}."
    if abs(found_deg + expected_deg) < abs(offset_deg) / 2:
        raise ValueError(f"the array is mirrored: {seen}. {mirror_cure(array)}")
    heading_deg = ((heard.settings.heading_deg or 0) - offset_deg) % 360
    raise ValueError(
        f"the array is offset by {offset_deg:+.2f}°: {seen}. If it is turned, set heading_deg = {heading_deg:.2f} "
        f"and read bearing_deg. If it is aimed right, check the spacing, then run `doastream calibrate "
        f"{'--update ' if heard.settings.calibration else ''}--angle {true_deg:g}`"
    )
