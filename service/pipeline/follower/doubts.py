"""The flags of one window and of each source: the fit's own, and those that need the samples or the stream."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from doastream.dsp.flags import Flag
from doastream.dsp.options import most_sources
from doastream.dsp.results import Estimate
from doastream.dsp.shape_guess import better_shape, circle_spacing
from doastream.dsp.tracks import Track
from doastream.service.pipeline.array import Array
from doastream.service.pipeline.follower.window import Run

_HARMLESS = frozenset({Flag.SAMPLES_LOST})  # A shorter window shows in each error bar already.
_OF_A_WRONG_SHAPE = frozenset({Flag.POOR_FIT, Flag.FAULTY_CHANNEL, Flag.COHERENT_PATHS})
_DISTORTING = frozenset({Flag.CLIPPING, Flag.DC_OFFSET, Flag.SENDER_CLASH})
LEAST_ELEMENTS_TO_TELL_COUPLING = 8  # On fewer, a coupling can mimic channels that have turned.
COUPLING_LEAP = 0.2  # Of a tap. About the whole coupling of half-wave neighbours.
SHAPE_REVIEW_WINDOWS = 50  # A review costs about as much as a window that fits badly.


class Doubts(NamedTuple):
    of_window: set[Flag]  # With those of every source.
    of_sources: list[set[Flag]]
    unfit_to_start_a_track: list[int]  # A fault of the channels makes false sources, and a track would vouch for them.
    suggested_array: str | None
    suggested_spacing: float | None

    def add_merges(self, tracks: Sequence[Track | None]) -> None:
        for flags, track in zip(self.of_sources, tracks, strict=True):
            if track and track.merged:
                flags.add(Flag.MERGED_TRACKS)
                self.of_window.add(Flag.MERGED_TRACKS)


class ArrayWatch:
    """Judges from a stream's fits whether its description and its calibration still hold."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self._suggestion: str | None = None
        self._suggested_spacing: float | None = None
        self._windows_to_review = 0
        self._last_sound: Estimate | None = None  # The newest whose sources fitted the calibration.
        self.has_misfitted = False  # Since then.
        self.coupling_is_false = False  # It has taken up the misfit, and fits a wrong bearing well.

    def doubts(self, window: Run, found: Estimate) -> Doubts:
        # A method that cannot tell which source a flag concerns doubts them all.
        of_fit = found.source_flags or (found.flags,) * len(found.angles_deg)
        shared = set(window.flags - _HARMLESS)
        hidden_fault = Flag.COHERENT_PATHS in found.flags and _may_hide_a_fault(self._array, found, of_fit)
        if self._has_outlived_calibration(found) or hidden_fault:
            shared.add(Flag.CALIBRATION_MISMATCH)
        hidden_fault |= self.coupling_is_false
        if suggestion := self._better_shape(window, found):
            shared.add(Flag.WRONG_GEOMETRY)
        unfit = [index for index, own in enumerate(of_fit) if hidden_fault or Flag.POOR_FIT in own]
        of_window, of_sources = {*window.flags, *found.flags, *shared}, [{*own, *shared} for own in of_fit]
        return Doubts(of_window, of_sources, unfit, suggestion, self._suggested_spacing if suggestion else None)

    def _has_outlived_calibration(self, found: Estimate) -> bool:
        calibration, sound = self._array.settings.calibration, self._last_sound
        if calibration is None:
            return False
        is_small = len(self._array.channels) < LEAST_ELEMENTS_TO_TELL_COUPLING
        self.coupling_is_false = bool(self.has_misfitted and is_small and sound and _has_leapt(sound, found))
        if self.coupling_is_false or Flag.POOR_FIT in found.flags or Flag.FAULTY_CHANNEL in found.flags:
            self.has_misfitted = True
            return True
        if len(found.angles_deg) and not found.flags:
            self._last_sound, self.has_misfitted = found, False
        return not calibration.reaches(self._array.span.center_frequency_hz)

    def _better_shape(self, window: Run, found: Estimate) -> str | None:
        self._windows_to_review -= 1
        if _OF_A_WRONG_SHAPE.isdisjoint(found.flags) or not _DISTORTING.isdisjoint(window.flags):
            return None
        if self._windows_to_review <= 0:
            array = self._array
            responses = array.responses(np.arange(array.geometry.elements))
            form = better_shape(window.scatter, array.geometry, responses, array.options.calibrated)
            self._suggestion, self._windows_to_review = str(form) if form else None, SHAPE_REVIEW_WINDOWS
            self._suggested_spacing = circle_spacing(window.scatter) if self._suggestion == "circle" else None
        return self._suggestion


def _has_leapt(before: Estimate, now: Estimate) -> bool:
    """Tell whether the coupling to some neighbour has changed by more than learning or drift explains."""
    taps = zip_longest(now.coupling.tolist(), before.coupling.tolist(), before.coupling_std.tolist(), fillvalue=0)
    return any(abs(new - old) > COUPLING_LEAP + 3 * std for new, old, std in taps)


def _may_hide_a_fault(array: Array, found: Estimate, of_fit: Sequence[Sequence[Flag]]) -> bool:
    """One waveform from as many bearings as a small array holds can mimic one source on channels that have turned."""
    live, polarisations = len(array.channels) - len(found.excluded_channels), array.geometry.polarisation_count
    coherent = sum(Flag.COHERENT_PATHS in own for own in of_fit)
    return array.options.calibrated and coherent >= max(most_sources(live, polarisations), 2)
