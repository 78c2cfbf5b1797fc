"""Follows one stream or sub-band: its window, its coupling and its tracks."""

from collections.abc import Callable

import numpy as np

from doastream.dsp.flags import Flag
from doastream.dsp.results import Estimate
from doastream.dsp.tracker import Tracker
from doastream.dsp.tracks import Tracks, measurements
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.messages.hop import Hop, HopHeader
from doastream.service.pipeline.array import Array, Span
from doastream.service.pipeline.follower.doubts import ArrayWatch
from doastream.service.pipeline.follower.reports import estimate_message
from doastream.service.pipeline.follower.saved_coupling import ArrayIdentity, SavedCoupling, calibrated_coupling
from doastream.service.pipeline.follower.window import Window, WindowSum
from doastream.service.pipeline.settings import NOMINAL_RATE_HZ, PipelineSettings

REAL_TIME_METHOD = "imbsbl"
# Neither an offset nor another array's signal has passed through this array's coupling.
_FOREIGN = frozenset({Flag.DC_OFFSET, Flag.SENDER_CLASH})
Saved = Callable[[str], SavedCoupling | None]


class StreamFollower:
    array: Array
    tracker: Tracker
    fitted: bool  # This tracker has seen a window.
    _window: Window
    _watch: ArrayWatch
    _before_misfit: SavedCoupling | None  # The coupling as it was when the calibration stopped fitting.
    _set_aside: SavedCoupling | None  # The coupling as it was, while windows would teach a wrong one.

    def __init__(self, hop: Hop, settings: PipelineSettings, saved: Saved | None, method: str) -> None:
        self.windows_estimated = self.windows_skipped = 0
        self._waiting = False  # The newest window has no estimate yet.
        self.newest = hop.header
        self._stream, self._method, self._settings_number = hop.stream, method, settings.number
        self._clock_s = 0.0  # At the newest hop's start. Capture time, except that it never goes back.
        array = Array(settings.for_stream(hop.stream), Span.of(hop.header))
        self.tracks = Tracks(array.geometry, array.settings.track_hold_s, array.settings.track_gate_deg)
        self._use(array, saved(hop.stream) if saved else None)

    def saved_coupling(self) -> SavedCoupling:
        sound = self._before_misfit if self._watch.coupling_is_false else self._set_aside
        return sound or SavedCoupling.of(self.tracker.pooled, ArrayIdentity.of(self.array))

    def reset_coupling(self) -> None:
        self._start_tracker(None)
        self._watch, self._before_misfit = ArrayWatch(self.array), None

    def add(self, hop: Hop, settings: PipelineSettings) -> None:
        header, last, array = hop.header, self.newest, self.array
        # Hops that were already on their way keep the settings that made them.
        number = self._settings_number if header.settings_number == self._settings_number else settings.number
        own = array.given if number == self._settings_number else settings.for_stream(self._stream)
        if (own is not array.given and own != array.given) or Span.of(header) != array.span:
            self._use(Array(own, Span.of(header)), self.saved_coupling())
        self._settings_number = number
        dc_has_gone = Flag.DC_OFFSET in last.flags and Flag.DC_OFFSET not in header.flags
        if dc_has_gone or not self._window.continues_with(header):
            self._window = Window(own.window_hops)
            if header.run != last.run:
                self.tracker.restart()
                self.tracks.interrupt()
        self._window.add(hop, self.array.arrange(hop.scatter))
        self.windows_skipped += self._waiting + max(header.seq - last.seq - 1, 0)
        self._clock_s += _elapsed_s(last, header)
        self.newest, self._waiting = header, True

    def estimate(self, published_ns: int | None) -> EstimateMessage:
        self._waiting = False
        self.windows_skipped += 1  # Until the estimate exists, so that the accounts hold if it fails.
        window = self._window.take_sum()
        foreign = not _FOREIGN.isdisjoint(window.whole.flags)
        if self._watch.coupling_is_false:
            self._start_tracker(self._before_misfit)
        if foreign and not self._set_aside:
            self._set_aside = self.saved_coupling()
        elif self._set_aside and not foreign:
            self._start_tracker(self._set_aside)
        found = self._fit(window)
        doubts = self._watch.doubts(window.whole, found)
        # A window that fits poorly teaches nothing, so the coupling is still sound after the first.
        self._before_misfit = (self._before_misfit or self.saved_coupling()) if self._watch.has_misfitted else None

        seen = measurements(found)
        for index in doubts.unfit_to_start_a_track:
            seen[index] = seen[index]._replace(may_start=False)
        to_middle = self.newest.snapshots - self._window.snapshots / 2
        time_s = max(self._clock_s + to_middle / (self.newest.sample_rate_hz or NOMINAL_RATE_HZ), self.tracks.time_s)
        converged = Flag.NOT_CONVERGED not in found.flags
        tracks = self.tracks.update(
            time_s, seen, onset_ns=self.newest.time_ns, start_new=not foreign, converged=converged
        )
        doubts.add_merges(tracks)
        message = estimate_message(
            self._stream, self._window, self.array, found, tracks, doubts, self._settings_number, published_ns
        )
        self.windows_skipped -= 1
        self.windows_estimated += 1
        return message

    def _fit(self, window: WindowSum) -> Estimate:
        scatter, count = window.whole.scatter, window.whole.count
        if self._method == REAL_TIME_METHOD:
            self.fitted = True
            return self.tracker.update_covariance(
                scatter,
                count,
                new_count=window.new_count,
                effective_count=window.whole.effective_count,
                early=window.early,
            )
        from doastream.dsp.methods import estimate_with  # The service never needs them.

        covariance = (np.tril(scatter) + np.tril(scatter, -1).conj().T) / np.float64(count)
        return estimate_with(self._method, covariance, count, self.array.options)

    def _use(self, array: Array, saved: SavedCoupling | None) -> None:
        settings = array.settings
        self.array, self._window, self._watch = array, Window(settings.window_hops), ArrayWatch(array)
        self._before_misfit = None
        self._start_tracker(saved)
        self.tracks.use(array.geometry)
        self.tracks.hold_s, self.tracks.gate_deg = settings.track_hold_s, settings.track_gate_deg

    def _start_tracker(self, saved: SavedCoupling | None) -> None:
        array = self.array
        pooled = saved.pooled if saved and saved.array.matches(ArrayIdentity.of(array)) else calibrated_coupling(array)
        try:
            self.tracker = Tracker.with_options(len(array.channels), array.options, pooled)
        except ValueError:  # The calibration's coupling is of another kind of array, though its gains still hold.
            self.tracker = Tracker.with_options(len(array.channels), array.options)
        self.fitted = False
        self._set_aside = None


def _elapsed_s(last: HopHeader, header: HopHeader) -> float:
    """Return the time from one hop's start to the next's. Across a restart without stamps, no pause is assumed."""
    rate_hz = last.sample_rate_hz or NOMINAL_RATE_HZ
    if header is last:
        return 0.0
    if header.time_ns is not None and last.time_ns is not None and header.time_ns > last.time_ns:
        return (header.time_ns - last.time_ns) / 1e9
    return max(header.sample_index - last.sample_index, last.snapshots) / rate_hz
