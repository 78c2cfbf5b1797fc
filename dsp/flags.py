"""Every reason to distrust an estimate, with its cause and its cure."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class Flag(StrEnum):
    POOR_FIT = "poor_fit"
    DEAD_CHANNEL = "dead_channel"
    COHERENT_PATHS = "coherent_paths"
    GRATING_LOBE = "grating_lobe"
    BLIND_ANGLE = "blind_angle"
    NOT_CONVERGED = "not_converged"
    SOURCE_LIMIT = "source_limit"
    WEAK_SOURCE = "weak_source"
    FEW_SNAPSHOTS = "few_snapshots"
    SMEARED = "smeared"
    FAULTY_CHANNEL = "faulty_channel"
    UNCALIBRATED = "uncalibrated"
    # The rest need the samples or the stream's history, so the pipeline raises them.
    CLIPPING = "clipping"
    SAMPLES_LOST = "samples_lost"
    SENDER_CLASH = "sender_clash"
    DC_OFFSET = "dc_offset"
    MERGED_TRACKS = "merged_tracks"
    CALIBRATION_MISMATCH = "calibration_mismatch"
    SETTINGS_LOST = "settings_lost"
    WRONG_GEOMETRY = "wrong_geometry"


# A fit to distorted signals invents sources and coupling, and these then raise flags of their own.
_OF_A_FALSE_FIT = (
    Flag.COHERENT_PATHS,
    Flag.GRATING_LOBE,
    Flag.BLIND_ANGLE,
    Flag.NOT_CONVERGED,
    Flag.SOURCE_LIMIT,
    Flag.WEAK_SOURCE,
    Flag.MERGED_TRACKS,
)
_OF_DISTORTION = (Flag.CALIBRATION_MISMATCH, Flag.POOR_FIT, *_OF_A_FALSE_FIT)
CONSEQUENCES = {  # The flags that each cause can bring on, deepest cause first.
    Flag.SETTINGS_LOST: _OF_DISTORTION,
    Flag.SENDER_CLASH: (Flag.SAMPLES_LOST, *_OF_DISTORTION),
    Flag.CLIPPING: _OF_DISTORTION,
    Flag.WRONG_GEOMETRY: (Flag.FAULTY_CHANNEL, Flag.SMEARED, *_OF_DISTORTION),
    Flag.SMEARED: _OF_DISTORTION,
    Flag.CALIBRATION_MISMATCH: (Flag.POOR_FIT, *_OF_A_FALSE_FIT),
    Flag.POOR_FIT: _OF_A_FALSE_FIT,
}


def causes_first(flags: Iterable[Flag]) -> list[Flag]:
    """Sort flags so that those which bring on others come first, as their cures should."""
    return sorted(flags, key=lambda flag: ((*CONSEQUENCES, flag).index(flag), flag))


class Advice(NamedTuple):
    cause: str
    cure: str


ADVICE: dict[Flag, Advice] = {
    Flag.POOR_FIT: Advice(
        "The signals do not look like waves on the array as it is described, or its channels are uncalibrated.",
        "Check `array` or the positions, and the order of the channels. Then run `doastream calibrate`.",
    ),
    Flag.DEAD_CHANNEL: Advice(
        "A channel carries little or none of the signal, so it is left out of the fit.",
        "Check the cable, antenna and gain of each channel named in `excluded_channels`.",
    ),
    Flag.COHERENT_PATHS: Advice(
        "Two bearings carry one waveform, so one of them is probably an echo.",
        "The stronger is usually the direct path. Move the array away from reflectors.",
    ),
    Flag.GRATING_LOBE: Advice(
        "Another direction gives the same response, because the elements are half a wavelength or more apart.",
        "State the sector that the sources are in, narrow enough to hold only one of the angles.",
    ),
    Flag.BLIND_ANGLE: Advice(
        "The coupling weakens a source's direction by more than 10 dB.",
        "Turn the array a little. The coupling diagnostics list the blind angles.",
    ),
    Flag.NOT_CONVERGED: Advice(
        "The fit ran out of steps before it settled.",
        "Ignore this window. If it recurs, shorten the window or check the calibration.",
    ),
    Flag.SOURCE_LIMIT: Advice(
        "The fit holds as many sources as the array can, or it has left out a signal nearly as strong as this one.",
        "Ask for more sources, choose a sub-band with fewer signals, or use more elements.",
    ),
    Flag.WEAK_SOURCE: Advice(
        "A source may be false: it only fills the count that was asked for, or it is too faint to be sure of.",
        "Leave the source count open, or lengthen the window.",
    ),
    Flag.FEW_SNAPSHOTS: Advice(
        "The window has too few independent snapshots to tell this source from an error of the array, or from a rival.",
        "Lengthen the window.",
    ),
    Flag.SMEARED: Advice(
        "Motion or bandwidth smears a source over more than a beam, so it may show as several, or off its middle.",
        "Shorten the window if it moves, or choose a narrower sub-band.",
    ),
    Flag.FAULTY_CHANNEL: Advice(
        "A channel's signal is not what the others predict: it is swapped, late or turned, so it is left out.",
        "Check the cable and clock of each channel named in `excluded_channels`, then run `doastream calibrate`.",
    ),
    Flag.UNCALIBRATED: Advice(
        "The array is too small to show that its phases are right, and a wrong phase moves every bearing.",
        "Run `doastream calibrate`, or set `calibrated` to true if the radio has calibrated itself.",
    ),
    Flag.CLIPPING: Advice(
        "Samples reached the converter's limit, which makes false sources.",
        "Lower the receiver's gain.",
    ),
    Flag.SAMPLES_LOST: Advice(
        "Samples were lost next to this window, so it is shorter than usual.",
        "Look at the loss counters in the status, then at the radio's link.",
    ),
    Flag.SENDER_CLASH: Advice(
        "Two senders use this stream id, so a bearing may be either array's.",
        "Give each sender its own `--stream`.",
    ),
    Flag.DC_OFFSET: Advice(
        "The stream holds a steady offset, so one bearing may be false.",
        "It is removed after 0.1 s if the stream has a sample rate. If it is the signal, set `remove_dc` to false.",
    ),
    Flag.MERGED_TRACKS: Advice(
        "Two tracks are too close to tell apart, and one bearing stands for both.",
        "Wait for them to part: both keep their ids.",
    ),
    Flag.CALIBRATION_MISMATCH: Advice(
        "The calibration no longer fits: the radio has restarted, or it is tuned elsewhere.",
        "Run `doastream calibrate --update`.",
    ),
    Flag.SETTINGS_LOST: Advice(
        "The saved settings were unreadable, so the stream may lack its channel order, heading or calibration.",
        "Check the stream's settings, then PATCH them, if only with `{}`.",
    ),
    Flag.WRONG_GEOMETRY: Advice(
        "The strongest signal fits another shape of array far better than the one that is described.",
        "Set `array` and its spacing, or give the positions. `suggested_array` names the shape that fits.",
    ),
}
