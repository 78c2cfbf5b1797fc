"""Turns the processes' reports into a status, in which every silence has a name and a next step."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from doastream.dsp.flags import Flag
from doastream.service.addresses import Link
from doastream.service.messages.process_reports import (
    Drops,
    IngestCounters,
    IngestReport,
    IngestStream,
    Rejection,
    WorkerReport,
    WorkerStream,
)
from doastream.service.messages.rejection import Reason
from doastream.service.messages.status import PairStatus, State, Status, StreamStatus
from doastream.service.pipeline.settings import parent_stream

FULL_LOAD = 0.95
_ZERO_COUNTS = {name: 0 for name, field in IngestCounters.model_fields.items() if field.annotation is int}

Verdict = tuple[State, str]


class Reports(NamedTuple):
    """What a pair said. A process that did not answer is None."""

    link: Link
    ingest: IngestReport | None
    worker: WorkerReport | None

    @property
    def streams(self) -> set[str]:
        return {name for report in (self.ingest, self.worker) if report for name in report.streams}


def explain(fleet: Sequence[Reports], stale_after_s: float) -> Status:
    streams: dict[str, StreamStatus] = {}
    pairs = []
    for reports in fleet:
        own = {name: _stream_status(name, reports, stale_after_s) for name in reports.streams}
        state, advice = _pair_verdict(reports, own, stale_after_s)
        pairs.append(
            PairStatus(
                state=state, advice=advice, link=reports.link.address, ingest=reports.ingest, worker=reports.worker
            )
        )
        for name, stream in own.items():
            streams[name] = _choose(streams[name], stream, stale_after_s) if name in streams else stream
    ingests = [reports.ingest for reports in fleet if reports.ingest]
    rejections = [ingest.last_rejection for ingest in ingests if ingest.last_rejection]
    state, advice = _most_urgent([(pair.state, pair.advice) for pair in pairs] + _named_verdicts(streams))
    return Status(
        state=state,
        advice=advice,
        ready=all(pair.ready for pair in pairs),
        rejected=sum((Counter(ingest.rejected) for ingest in ingests), Counter[Reason]()),
        last_rejection=min(rejections, key=lambda rejection: rejection.age_s, default=None),
        streams=dict(sorted(streams.items())),
        pairs=pairs,
    )


def _stream_status(name: str, reports: Reports, stale_after_s: float) -> StreamStatus:
    _, ingest, worker = reports
    received = ingest.streams.get(name) or ingest.streams.get(parent_stream(name)) if ingest else None
    estimated = worker.streams.get(name) if worker else None
    if not received and ingest and ingest.last_rejection and ingest.last_rejection.stream == parent_stream(name):
        received = IngestStream(rejection=ingest.last_rejection)  # Ingest keeps no account of what it never accepted.
    received, estimated = received or IngestStream(), estimated or WorkerStream()
    if ingest and name != parent_stream(name) and parent_stream(name) in ingest.streams:
        received = received.model_copy(update=_ZERO_COUNTS)  # Or a sum over the streams would count them again.
    drops = (ingest.drops.get(name) if ingest else None) or Drops()
    state, advice = _unready(reports) or _stream_verdict(
        received, drops, estimated, ingest.load if ingest else 0, stale_after_s
    )
    place = {"link": reports.link.address, "tap": ingest.tap if ingest else None}
    figures = dict(received) | dict(drops) | dict(estimated)
    return StreamStatus.model_validate({"state": state, "advice": advice} | place | figures)


def _unready(reports: Reports) -> Verdict | None:
    link, ingest, worker = reports
    if not ingest or not worker:
        who = "The worker does" if ingest else "Ingest does" if worker else "Ingest and the worker do"
        return State.DOWN, f"{who} not answer at {link.address}. If that lasts more than seconds, read the log."
    if not (ingest.ready and worker.ready):
        return State.WARMING_UP, "The service is starting. Compiling the estimator takes up to a minute, once."
    return None


def _stream_verdict(
    received: IngestStream, drops: Drops, estimated: WorkerStream, load: float, stale_after_s: float
) -> Verdict:
    if received.rejection:
        return _rejected(received.rejection)
    if estimated.error:
        return State.FAILING, f"Its windows cannot be estimated: {estimated.error}"
    if estimated.fitting_s > stale_after_s:
        advice = f"One of its windows has taken {estimated.fitting_s:.0f} s so far. If it hangs, the worker restarts."
        return State.OVERLOADED, advice
    if received.silent_s is None and estimated.age_s is None:
        return State.NEVER_CONNECTED, "It has settings, but has sent nothing. Start its sender, or check the stream id."
    if received.silent_s is None:
        return State.STALLED, "Ingest restarted, losing any blocks it held, and none has come since. Check the sender."
    if received.silent_s > stale_after_s:
        if received.ended:
            return State.ENDED, f"The sender ended its recording or burst {received.silent_s:.0f} s ago."
        return State.STALLED, f"Nothing has arrived for {received.silent_s:.0f} s. Check the sender and its link."
    if received.clashing:
        return State.DUPLICATE, "Two senders use this id, so their samples mix. Give each its own --stream."
    if estimated.skipping or drops.dropping:
        return State.OVERLOADED, "The worker is behind, and skips windows. Lengthen the hop, or add a pair."
    if load > FULL_LOAD:
        return State.OVERLOADED, "Ingest is at its limit, so senders wait or lose samples. Raise --ingest-threads."
    if estimated.age_s is None or estimated.age_s > received.silent_s + stale_after_s:
        return State.WARMING_UP, "Samples are arriving, but no hop has filled. If that lasts, check hop and gate."
    if not estimated.sources and Flag.POOR_FIT in estimated.flags:
        return State.NO_SOURCE, "There is a signal, but no source fits it. See the stream's flags."
    if not estimated.sources:
        advice = "Nothing rises above the noise in the sector. Check that, the tuning and gain, or lengthen the window."
        return State.NO_SOURCE, advice
    return State.LIVE, "Bearings are being published."


def _pair_verdict(reports: Reports, streams: dict[str, StreamStatus], stale_after_s: float) -> Verdict:
    if unready := _unready(reports):
        return unready
    assert reports.ingest
    ingest = reports.ingest
    failing = f"Connections to {ingest.endpoint} fail. A sender needs a PUSH socket, and keys if the service has."
    if ingest.last_rejection and (ingest.last_rejection.age_s < stale_after_s or not ingest.streams):
        state, advice = _rejected(ingest.last_rejection)
        return state, f"{advice}. {failing}" if ingest.failed_connections and not ingest.streams else advice
    if any(stream.state != State.NEVER_CONNECTED for stream in streams.values()):
        return _most_urgent(_named_verdicts(streams))
    if ingest.key_problems:
        advice = f"No block has arrived, and {ingest.key_problems[0]}."
    elif ingest.failed_connections:
        advice = failing
    elif ingest.disconnects:
        advice = "A sender came and went without a message."
    elif ingest.senders:
        advice = "A sender is connected, but has sent nothing."
    else:
        advice = f"No block has arrived. Point a radio at {ingest.endpoint}, or try `doastream simulate`."
    return State.NEVER_CONNECTED, advice


def _rejected(rejection: Rejection) -> Verdict:
    return (
        State.REJECTED,
        f"Messages arrive, but are rejected. The last, {rejection.age_s:.0f} s ago: {rejection.detail}",
    )


def _choose(one: StreamStatus, other: StreamStatus, stale_after_s: float) -> StreamStatus:
    """Two pairs know one id. That is harmless if the stream has moved, and wrong if both receive it."""
    newer, older = sorted((one, other), key=lambda stream: math.inf if stream.silent_s is None else stream.silent_s)
    if older.silent_s is None or older.silent_s > stale_after_s:
        return newer
    advice = f"Both {one.link} and {other.link} receive this id, so their answers mix. Give each array its own."
    return newer.model_copy(update={"state": State.DUPLICATE, "advice": advice})


def _named_verdicts(streams: dict[str, StreamStatus]) -> list[Verdict]:
    return [(streams[name].state, f"{name}: {streams[name].advice}") for name in sorted(streams)]


def _most_urgent(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: list(State).index(verdict[0]))
