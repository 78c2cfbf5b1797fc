"""Cuts one stream into hops. Their edges depend on the sample index alone, never on the blocks."""

import math
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor

from msgspec.structs import replace

from doastream.dsp.clipping import ClipWatch
from doastream.dsp.flags import Flag
from doastream.dsp.hop_sum import Parts, as_parts, peak
from doastream.dsp.real_samples import check_not_real
from doastream.service.messages.block import Block
from doastream.service.messages.header import LEAST_HZ, MAX_MAGNITUDE, MIN_PEAK, MOST_HZ, version_for
from doastream.service.messages.hop import Hop, HopHeader
from doastream.service.messages.rejection import Reason, Rejected, rejected_as
from doastream.service.pipeline.array import Array, Span
from doastream.service.pipeline.continuity import Continuity, Step, Tuning
from doastream.service.pipeline.reducer.band import Band
from doastream.service.pipeline.settings import DEFAULT_HOP_S, NOMINAL_RATE_HZ, Gate, StreamSettings, parent_stream
from doastream.service.pipeline.suitability import SLOW_RATE_HZ, check_block_size, check_rate, check_reducible, span_of

INT16_FULL_SCALE = 32767
CLIPPING_SHARE = 0.999  # Of full scale: a 12-bit converter that fills 16 bits stops at 32752.
_SHAPING_SETTINGS = ("window", "hop", "subbands", "gate", "invert_iq", "remove_dc")
# Edges usually lie on a snapshot or halfway between two. Rounding elsewhere keeps a stamp's last digit out of it.
_SLACK_SNAPSHOTS = 0.25


class StreamReducer:
    def __init__(self, stream: str, pool: Executor | None, threads: int, keep_empty: bool, shared: bool) -> None:
        self.continuity = Continuity()
        self._stream, self._pool, self._threads, self._keep_empty = stream, pool, threads, keep_empty
        self._settings, self._settings_number = StreamSettings(), 0
        self._bands: dict[str, Band] = {}  # By stream id. Empty while the sender makes its own hops.
        self._shared = shared
        self._clips: ClipWatch | None = None
        self._run = 0
        self._suited: tuple[StreamSettings, Span] | None = None  # What a sender's hops were last checked against.
        self._spacing_frequency_hz: float | None = None
        self._heard = False  # Since the sender started, a block was loud enough for single precision.
        self._seq: Counter[str] = Counter()
        self._hop_snapshots = 0
        # The open hop spans the indices from start to stop. It is empty when they are equal.
        self._start = self._stop = self._last_stop = self._kept_until = 0
        self._time_ns: int | None = None
        self._flags: set[Flag] = set()

    def push(self, message: Block | Hop, settings: StreamSettings, settings_number: int) -> Iterator[Hop]:
        """Check a message now, and reduce it as the result is read."""
        step, tuning = self.continuity.inspect(message.header)
        if message.header.sample_index + message.snapshots >= 2**63:
            raise Rejected(Reason.HEADER, "sample_index must stay below 2**63")
        meant_hz = self._spacing_frequency_for(message, step, tuning, settings)
        entering = self._enter(message, step, tuning, meant_hz, settings, settings_number)
        if isinstance(message, Hop):
            span = Span.of(replace(message.header, spacing_frequency_hz=meant_hz, **tuning._asdict()))
            if (settings, span) != self._suited:
                with rejected_as(Reason.SETTINGS, self._stream):
                    Array(settings, span)
                self._suited = settings, span
            message.check_scatter()
            return self._forward(entering, message)
        if settings is not self._settings or tuning != self.continuity.tuning or not self._bands:
            with rejected_as(Reason.SETTINGS, self._stream):
                check_rate(settings, tuning.sample_rate_hz)
                check_reducible(settings, tuning, meant_hz)
        if self._shared and message.snapshots > 1:
            with rejected_as(Reason.TOO_LARGE, self._stream):
                check_block_size(settings, tuning, message.snapshots)
        parts = as_parts(message.samples)
        return self._reduce(entering, message, parts, self._checked_peak(message, parts, step))

    def _spacing_frequency_for(
        self, message: Block | Hop, step: Step, tuning: Tuning, settings: StreamSettings
    ) -> float | None:
        """Return the stream's centre frequency as it was when the sender started, or a size in wavelengths changed."""
        if isinstance(message, Hop) and message.header.spacing_frequency_hz:
            return message.header.spacing_frequency_hz
        if self._spacing_frequency_hz and step is not Step.RESTART and _same_size(settings, self._settings):
            return self._spacing_frequency_hz
        if tuning.center_frequency_hz is None:
            return None
        centre_hz = tuning.center_frequency_hz - (message.header.offset_hz if isinstance(message, Hop) else 0)
        return min(max(centre_hz, LEAST_HZ), MOST_HZ)

    def _checked_peak(self, block: Block, parts: Parts, step: Step) -> float:
        if not (largest := peak(parts)) <= MAX_MAGNITUDE:
            raise Rejected(
                Reason.NON_FINITE,
                f"expected finite samples no larger than {MAX_MAGNITUDE:g}, got {largest:g}; check the header's dtype",
            )
        heard = largest >= MIN_PEAK or (self._heard and step is not Step.RESTART)
        if largest and not heard:  # Later in a stream, such a block is only a signal that has died away.
            raise Rejected(
                Reason.TOO_FAINT,
                f"expected samples that reach {MIN_PEAK:g}, got at most {largest:g}; scale them up, or check the dtype",
            )
        with rejected_as(Reason.REAL_SAMPLES, self._stream):
            check_not_real(block.samples.swapaxes(0, 1))
        self._heard = heard
        return largest

    def end_run(self) -> Iterator[Hop]:
        yield from self._close_hop()
        self._run += 1
        self._kept_until = -1
        self._flags.clear()

    def _enter(
        self,
        message: Block | Hop,
        step: Step,
        tuning: Tuning,
        spacing_frequency_hz: float | None,
        settings: StreamSettings,
        settings_number: int,
    ) -> Iterator[Hop]:
        """Close whatever this message does not continue, and count it."""
        is_block = isinstance(message, Block)
        rebuild = (
            step is Step.RESTART
            or tuning != self.continuity.tuning
            or (is_block and spacing_frequency_hz != self._spacing_frequency_hz)
            or is_block != bool(self._bands)
            or (settings is not self._settings and _shape(settings) != _shape(self._settings))
        )
        if step is Step.GAP:
            self._flags.add(Flag.SAMPLES_LOST)
            yield from self.end_run()
            self._flags.add(Flag.SAMPLES_LOST)
        elif rebuild or step is Step.TIME_JUMP:
            yield from self.end_run()
        if settings is not self._settings:
            for band in self._bands.values():
                band.describe(settings)
        if is_block and (step is Step.RESTART or not self._bands):
            self._clips = ClipWatch(tuning.elements)
        self._settings, self._settings_number = settings, settings_number
        self._spacing_frequency_hz = spacing_frequency_hz
        if rebuild:
            self._hop_snapshots = settings.hop_snapshots(tuning.sample_rate_hz)
            self._last_stop = message.header.sample_index
            parts = {self._stream: None} | {f"{self._stream}.{name}": part for name, part in settings.subbands.items()}
            self._bands = {
                name: Band(
                    settings,
                    span_of(tuning, part, spacing_frequency_hz),
                    tuning.sample_rate_hz,
                    part,
                    self._pool,
                    self._threads,
                )
                for name, part in parts.items()
                if is_block
            }
        self.continuity.accept(message.header, message.snapshots, step, tuning)

    def _reduce(self, entering: Iterator[Hop], block: Block, parts: Parts, largest: float) -> Iterator[Hop]:
        yield from entering
        header, clips = block.header, self._clips
        assert clips
        full_scale = self._settings.full_scale or header.full_scale
        clipping_level = CLIPPING_SHARE * (full_scale or (INT16_FULL_SCALE if header.dtype == "ci16_le" else math.inf))
        first = position = header.sample_index
        while position < first + len(parts):
            if self._start == self._stop:
                self._start, self._time_ns = position, self.continuity.time_ns(position)
            self._stop = min(first + len(parts), self._start + self._hop_snapshots)
            for start, stop in self._kept_spans(position, self._stop):
                piece = parts[start - first : stop - first]
                if header.clipped or (largest >= clipping_level and peak(piece) >= clipping_level):
                    self._flags.add(Flag.CLIPPING)
                clips.add(piece)
                for band in self._bands.values():
                    if start != self._kept_until:
                        band.interrupt()
                    band.add(piece)
                self._kept_until = stop
            position = self._stop
            if self._stop - self._start == self._hop_snapshots and not (header.end and position == first + len(parts)):
                yield from self._close_hop()
        if header.end:
            if self._start == self._stop:
                self._start, self._stop, self._time_ns = position, position, None
            yield from self._close_hop(end=True)
            yield from self.end_run()

    def _kept_spans(self, start: int, stop: int) -> list[tuple[int, int]]:
        gate, tuning = self._settings.gate, self.continuity.tuning
        if gate is None or tuning is None or tuning.sample_rate_hz is None:
            return [(start, stop)]
        spans = list(open_spans(gate, tuning.sample_rate_hz, self.continuity.stamp, start, stop))
        self.continuity.snapshots_gated += stop - start - sum(last - first for first, last in spans)
        return spans

    def _close_hop(self, end: bool = False) -> Iterator[Hop]:
        snapshots, tuning = self._stop - self._start, self.continuity.tuning
        if not (snapshots or end) or tuning is None:
            return
        # A slow stream's mean takes longer, since it needs as many snapshots.
        rate_hz = max(tuning.sample_rate_hz or NOMINAL_RATE_HZ, SLOW_RATE_HZ)
        # A pause counts for little, or each burst's own mean would be taken for the DC offset.
        elapsed_s = snapshots / rate_hz + min((self._start - self._last_stop) / rate_hz, DEFAULT_HOP_S)
        start, self._start, self._last_stop = self._start, self._stop, self._stop
        if self._clips and self._clips.take():
            self._flags.add(Flag.CLIPPING)
        flags = self._take_flags()
        for name, band in self._bands.items():
            if (count := band.sum.count) or self._keep_empty:
                scatter, effective_count, holds_dc = band.take(elapsed_s)
                header = HopHeader(
                    v=version_for(tuning.layout),
                    kind="hop",
                    elements=tuning.elements,
                    sample_index=start,
                    sample_rate_hz=tuning.sample_rate_hz,
                    center_frequency_hz=band.span.center_frequency_hz,
                    spacing_m=tuning.spacing_m,
                    layout=tuning.layout,
                    time_ns=self._time_ns,
                    end=end,
                    snapshots=snapshots,
                    count=count,
                    effective_count=effective_count,
                    bandwidth_hz=band.span.bandwidth_hz,
                    offset_hz=band.span.offset_hz,
                    spacing_frequency_hz=self._spacing_frequency_hz,
                    flags=(*flags, Flag.DC_OFFSET) if holds_dc else flags,
                    run=self._run,
                    seq=self._next_seq(name),
                    settings_number=self._settings_number,
                )
                yield Hop(name, header, scatter)

    def _forward(self, entering: Iterator[Hop], hop: Hop) -> Iterator[Hop]:
        yield from entering
        if hop.stream == parent_stream(hop.stream):
            self.continuity.snapshots_gated += hop.snapshots - hop.count
        self._flags.update(hop.header.flags)
        flags = self._take_flags()
        if hop.count and self.continuity.tuning:
            stamps = {
                **self.continuity.tuning._asdict(),
                "time_ns": self.continuity.time_ns(hop.header.sample_index),
                "spacing_frequency_hz": self._spacing_frequency_hz,
                "flags": flags,
                "run": self._run,
                "seq": self._next_seq(hop.stream),
                "settings_number": self._settings_number,
            }
            yield Hop(hop.stream, replace(hop.header, **stamps), hop.scatter)
        if hop.header.end:
            yield from self.end_run()

    def _take_flags(self) -> tuple[Flag, ...]:
        if self.continuity.senders.clashing:
            self._flags.add(Flag.SENDER_CLASH)
        flags, self._flags = tuple(sorted(self._flags)), set()
        return flags

    def _next_seq(self, stream: str) -> int:
        self._seq[stream] += 1
        return self._seq[stream] - 1


def _same_size(settings: StreamSettings, before: StreamSettings) -> bool:
    return settings is before or (
        settings.spacing == before.spacing and settings.positions_wavelengths == before.positions_wavelengths
    )


def _shape(settings: StreamSettings) -> list[object]:
    return [getattr(settings, name) for name in _SHAPING_SETTINGS]


def open_spans(
    gate: Gate, sample_rate_hz: float, stamp: tuple[int, int] | None, start: int, stop: int
) -> Iterator[tuple[int, int]]:
    """Yield the ranges of sample indices, from `start` to `stop`, in which the gate is open.

    `stamp` is one snapshot's index and Unix time in ns. Without it, time starts at index 0.
    """
    stamp_index, stamp_ns = stamp or (0, 0)
    period_ns = round(gate.period_s * 1e9)
    period, length = period_ns * sample_rate_hz / 1e9, gate.length_s * sample_rate_hz
    past_opening = (stamp_ns - round(gate.offset_s * 1e9)) % period_ns * sample_rate_hz / 1e9
    opening = -((past_opening + _SLACK_SNAPSHOTS + (start - stamp_index)) % period)  # In snapshots after `start`.
    while (first := start + max(math.ceil(opening), 0)) < stop:
        last = min(start + math.ceil(opening + length), stop)
        if first < last:
            yield first, last
        opening += period
