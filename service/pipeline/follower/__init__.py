"""The second half of the pipeline: hops in, estimates out."""

import numpy as np

from doastream.dsp.array import coupling_matrix, steering
from doastream.service.messages.diagnostics import (
    ArrayReport,
    ChannelsReport,
    CouplingReport,
    SpectrumReport,
    TracksReport,
)
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.messages.hop import Hop, HopHeader
from doastream.service.messages.process_reports import WorkerCounters
from doastream.service.pipeline.array import Array
from doastream.service.pipeline.continuity import Tuning
from doastream.service.pipeline.follower.reports import array_report, tracks_report
from doastream.service.pipeline.follower.saved_coupling import SavedCoupling
from doastream.service.pipeline.follower.stream import REAL_TIME_METHOD, Saved, StreamFollower
from doastream.service.pipeline.settings import PipelineSettings, parent_stream
from doastream.service.pipeline.suitability import check_rate, check_reducible


class Follower:
    """Follows any number of streams. Asking about one that it has not met raises KeyError.

    Args:
        saved: Gives a new stream's stored coupling, which is used if the array and frequency are the same.
        method: Any but the default works on each window alone, and is too slow for a live stream.
    """

    def __init__(
        self, settings: PipelineSettings, *, saved: Saved | None = None, method: str = REAL_TIME_METHOD
    ) -> None:
        self._settings, self._saved, self._method = settings, saved, method
        self._streams: dict[str, StreamFollower] = {}

    def check(self, settings: PipelineSettings) -> None:
        """Raise ValueError if these settings would change a stream that they cannot suit."""
        for name, stream in self._streams.items():
            if (own := settings.for_stream(name)) != (before := self._settings.for_stream(name)):
                span = stream.array.span
                Array(own, span)
                if name == parent_stream(name):
                    rate_hz = stream.newest.sample_rate_hz
                    if before.hop or before.window:  # A slow stream that needed neither sends its own hops.
                        check_rate(own, rate_hz)
                    tuning = Tuning(span.inputs, rate_hz, span.center_frequency_hz, span.spacing_m, span.layout)
                    check_reducible(own, tuning)

    def configure(self, settings: PipelineSettings) -> list[str]:
        """Use these settings for each stream once its hops no longer carry the number that it is using.

        Forget the sub-bands that they no longer name, and return their ids.
        """
        removed = []
        for name in list(self._streams):
            band = name.partition(".")[2]
            if band in self._settings.for_stream(name).subbands and band not in settings.for_stream(name).subbands:
                removed.append(name)
                del self._streams[name]
        self._settings = settings
        return removed

    def push(self, hop: Hop) -> EstimateMessage:
        self.add(hop)
        return self.estimate(hop.stream)

    def add(self, hop: Hop) -> None:
        """Slide the window without estimating. A worker that is behind adds all it has, and estimates once."""
        if hop.stream not in self._streams:
            self._streams[hop.stream] = StreamFollower(hop, self._settings, self._saved, self._method)
        self._streams[hop.stream].add(hop, self._settings)

    def estimate(self, stream: str, published_ns: int | None = None) -> EstimateMessage:
        return self._streams[stream].estimate(published_ns)

    def counters(self) -> dict[str, WorkerCounters]:
        return {
            name: WorkerCounters(windows_estimated=stream.windows_estimated, windows_skipped=stream.windows_skipped)
            for name, stream in self._streams.items()
        }

    def array(self, stream: str) -> ArrayReport:
        return array_report(self._streams[stream].array)

    def coupling(self, stream: str) -> CouplingReport:
        return CouplingReport.of(self._streams[stream].tracker.coupling_diagnostics())

    def spectrum(self, stream: str) -> SpectrumReport:
        return SpectrumReport.of(self._fitted(stream).tracker.spectrum())

    def channels(self, stream: str) -> ChannelsReport:
        followed = self._fitted(stream)
        return ChannelsReport.of(followed.tracker.channel_diagnostics(), followed.array.channels)

    def tracks(self, stream: str) -> TracksReport:
        return tracks_report(self._streams[stream].tracks)

    def saved_coupling(self, stream: str) -> SavedCoupling:
        return self._streams[stream].saved_coupling()

    def reset_coupling(self, stream: str) -> None:
        for name in self._with_subbands(stream):
            self._streams[name].reset_coupling()

    def forget(self, stream: str) -> None:
        for name in self._with_subbands(stream):
            del self._streams[name]

    def _fitted(self, stream: str) -> StreamFollower:
        if not self._streams[stream].fitted:
            raise KeyError(stream)
        return self._streams[stream]

    def _with_subbands(self, stream: str) -> list[str]:
        if names := [name for name in self._streams if stream in (name, parent_stream(name))]:
            return names
        raise KeyError(stream)


def warm_up_follower() -> None:
    """Load or compile the kernels, so that the first real hop is not kept waiting."""
    elements, snapshots = 8, 256
    follower, sound = Follower(PipelineSettings()), coupling_matrix([1, 0.3j], elements) @ steering(elements, 20.0)
    faulty = np.where(np.arange(elements)[:, None] == 1, -sound, sound)  # Its search has kernels of its own.
    for seq, response in enumerate([sound, sound, faulty]):
        scatter = (snapshots * (100 * response @ response.conj().T + np.eye(elements))).astype(np.complex64)
        header = HopHeader(
            v=1, kind="hop", elements=elements, sample_index=seq * snapshots, snapshots=snapshots, seq=seq, run=seq // 2
        )
        follower.push(Hop("warm", header, scatter))
    for report in follower.coupling, follower.spectrum, follower.channels:
        report("warm")
