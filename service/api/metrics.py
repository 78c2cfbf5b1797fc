"""The status as Prometheus metrics. They are built for each scrape, so the processes keep each count only once."""

from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from doastream.service.messages.rejection import Reason
from doastream.service.messages.status import State, Status, StreamStatus

CONTENT_TYPE = CONTENT_TYPE_LATEST

INGEST_COUNTERS = (
    "snapshots_received",
    "snapshots_lost",
    "snapshots_gated",
    "gaps",
    "restarts",
    "clashes",
    "hops_dropped",
)
WORKER_COUNTERS = ("windows_estimated", "windows_skipped", "windows_failed")
STREAM_GAUGES = {"silent_s": "silent_seconds", "age_s": "estimate_age_seconds", "sources": "sources"}


class _StatusCollector(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        yield from self._processes()
        yield from self._streams()

    def _processes(self) -> Iterator[Metric]:
        labels = ["link", "process"]
        ready = GaugeMetricFamily("doastream_ready", "1 while the process can do its job.", labels=labels)
        load = GaugeMetricFamily("doastream_load_ratio", "The share of its time spent working.", labels=labels)
        start = GaugeMetricFamily("doastream_start_time_seconds", "When its counters started.", labels=labels)
        rejected = CounterMetricFamily("doastream_rejected", "Messages turned away.", labels=["link", "reason"])
        problems = GaugeMetricFamily("doastream_state_problems", "Faults in the state folder.", labels=["link"])
        for pair in self._status.pairs:
            for process, report in (("ingest", pair.ingest), ("worker", pair.worker)):
                ready.add_metric([pair.link, process], bool(report and report.ready))
                if report:
                    load.add_metric([pair.link, process], report.load)
                    start.add_metric([pair.link, process], report.started_ns / 1e9)
            if pair.ingest:
                for reason in Reason:
                    rejected.add_metric([pair.link, reason], pair.ingest.rejected.get(reason, 0))
            if pair.worker:
                problems.add_metric([pair.link], len(pair.worker.state_problems))
        yield from (ready, load, start, rejected, problems)

    def _streams(self) -> Iterator[Metric]:
        streams = self._status.streams
        states = GaugeMetricFamily("doastream_stream_state", "1 for the stream's state.", labels=["stream", "state"])
        flags = GaugeMetricFamily(
            "doastream_flag", "1 for each flag of its newest estimate.", labels=["stream", "flag"]
        )
        for name, stream in streams.items():
            for state in State:
                states.add_metric([name, state], state == stream.state)
            for flag in stream.flags:
                flags.add_metric([name, flag], 1)
        yield from (states, flags)

        pairs = {pair.link: pair for pair in self._status.pairs}
        for process, fields in (("ingest", INGEST_COUNTERS), ("worker", WORKER_COUNTERS)):
            for field in fields:
                counter = CounterMetricFamily(f"doastream_{field}", _describe(field), labels=["stream"])
                for name, stream in streams.items():
                    if getattr(pairs[stream.link], process):  # A false zero would read as a restart.
                        counter.add_metric([name], getattr(stream, field))
                yield counter
        for field, metric in STREAM_GAUGES.items():
            gauge = GaugeMetricFamily(f"doastream_{metric}", _describe(field), labels=["stream"])
            for name, stream in streams.items():
                if (value := getattr(stream, field)) is not None:
                    gauge.add_metric([name], value)
            yield gauge


def _describe(field: str) -> str:
    return StreamStatus.model_fields[field].description or field.replace("_", " ").capitalize() + "."


def metrics_text(status: Status) -> bytes:
    registry = CollectorRegistry()
    registry.register(_StatusCollector(status))
    return generate_latest(registry)
