"""The flags of one window and of each source: the fit's own, and those that need the samples or the stream."""

from collections.abc import Sequence

import numpy as np

from doastream.dsp.flags import Flag
from doastream.dsp.options import most_sources
from doastream.dsp.results import Estimate
from doastream.dsp.shape_guess import better_shape
from doastream.dsp.tracks import Track
from doastream.service.pipeline.array import Array
from doastream.service.pipeline.follower.window import Run

_HARMLESS = frozenset({Flag.SAMPLES_LOST})  # A shorter window shows in each error bar already.
_OF_A_WRONG_SHAPE = frozenset({Flag.POOR_FIT, Flag.FAULTY_CHANNEL, Flag.COHERENT_PATHS})
_DISTORTING = frozenset({Flag.CLIPPING, Flag.DC_OFFSET, Flag.SENDER_CLASH})
SHAPE_REVIEW_WINDOWS = 50  # A review costs about as much as a window that fits badly.


class ShapeWatch:
    """Looks for another shape of array now and then, while the fits give a reason to."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self._suggestion: str | None = None
        self._windows_to_review = 0

    def suggestion(self, window: Run, found: Estimate) -> str | None:
        self._windows_to_review -= 1
        if _OF_A_WRONG_SHAPE.isdisjoint(found.flags) or not _DISTORTING.isdisjoint(window.flags):
            return None
        if self._windows_to_review <= 0:
            array = self._array
            responses = array.responses(np.arange(array.geometry.elements))
            form = better_shape(window.scatter, array.geometry, responses, array.options.calibrated)
            self._suggestion, self._windows_to_review = str(form) if form else None, SHAPE_REVIEW_WINDOWS
        return self._suggestion


class Doubts:
    def __init__(self, array: Array, found: Estimate, of_samples: frozenset[Flag], suggested_array: str | None) -> None:
        # A method that cannot tell which source a flag concerns doubts them all.
        of_fit = found.source_flags or (found.flags,) * len(found.angles_deg)
        self.suggested_array, shared = suggested_array, set(of_samples - _HARMLESS)
        hidden_fault = Flag.COHERENT_PATHS in found.flags and _may_hide_a_fault(array, found, of_fit)
        if hidden_fault or _has_outlived_calibration(array, found):
            shared.add(Flag.CALIBRATION_MISMATCH)
        if suggested_array:
            shared.add(Flag.WRONG_GEOMETRY)
        self.of_window = {*of_samples, *found.flags, *shared}
        self.of_sources = [{*own, *shared} for own in of_fit]
        # A fault of the channels makes sources where there are none, and a track would vouch for them.
        self.unfit_to_start_a_track = [k for k, own in enumerate(of_fit) if hidden_fault or Flag.POOR_FIT in own]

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
