"""The flags of one window and of each source: the fit's own, and those that need the samples or the stream."""

from collections.abc import Sequence

from doastream.dsp.flags import Flag
from doastream.dsp.options import most_sources
from doastream.dsp.results import Estimate
from doastream.dsp.tracks import Track
from doastream.service.pipeline.array import Array

_HARMLESS = frozenset({Flag.SAMPLES_LOST})  # A shorter window shows in each error bar already.


class Doubts:
    def __init__(self, array: Array, found: Estimate, of_samples: frozenset[Flag]) -> None:
        # A method that cannot tell which source a flag concerns doubts them all.
        of_fit = found.source_flags or (found.flags,) * len(found.angles_deg)
        self.of_window = {*of_samples, *found.flags}
        shared = of_samples - _HARMLESS
        hidden_fault = Flag.COHERENT_PATHS in found.flags and _may_hide_a_fault(array, found, of_fit)
        if hidden_fault or _has_outlived_calibration(array, found):
            self.of_window.add(Flag.CALIBRATION_MISMATCH)
            shared |= {Flag.CALIBRATION_MISMATCH}
        self.of_sources = [{*own, *shared} for own in of_fit]
        # A fault of the channels makes sources where there are none, and a track would vouch for them.
        self.may_start_track = [not hidden_fault and Flag.POOR_FIT not in own for own in of_fit]

    def add_merges(self, tracks: Sequence[Track | None]) -> None:
        for flags, track in zip(self.of_sources, tracks, strict=True):
            if track and track.merged:
                flags.add(Flag.MERGED_TRACKS)
                self.of_window.add(Flag.MERGED_TRACKS)


def _has_outlived_calibration(array: Array, found: Estimate) -> bool:
    if (calibration := array.settings.calibration) is None:
        return False
    misfits = Flag.POOR_FIT in found.flags or Flag.FAULTY_CHANNEL in found.flags
    return misfits or not calibration.reaches(array.span.center_frequency_hz)


def _may_hide_a_fault(array: Array, found: Estimate, of_fit: Sequence[Sequence[Flag]]) -> bool:
    """One waveform from as many bearings as a small array holds can mimic one source on channels that have turned."""
    live, polarisations = len(array.channels) - len(found.excluded_channels), array.geometry.polarisation_count
    coherent = sum(Flag.COHERENT_PATHS in own for own in of_fit)
    return array.options.calibrated and coherent >= max(most_sources(live, polarisations), 2)
