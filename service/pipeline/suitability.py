"""Whether settings can be applied to the samples that a stream turns out to send."""

from doastream.dsp.subbands import MAX_DECIMATION, check_band
from doastream.service.pipeline.array import Array, Span
from doastream.service.pipeline.continuity import Tuning
from doastream.service.pipeline.settings import Gate, StreamSettings, Subband

SLOW_RATE_HZ = 1e3  # Rates in MS/s lie below this, and those of radios and sound cards above.
MIN_PERIOD_SNAPSHOTS = 16
MAX_BLOCK_PIECES = 2**15  # Hops and slots of a gate, over all bands. Each has a fixed cost, however short it is.
MAX_BLOCK_WORK_BYTES = 2**30  # Of the hops that a block makes, and of the samples that its sub-bands filter.


def span_of(tuning: Tuning, part: Subband | None, spacing_frequency_hz: float | None) -> Span:
    elements, rate_hz, frequency_hz, spacing_m, layout = tuning
    if part is None:
        return Span(elements, frequency_hz, rate_hz, 0.0, spacing_m, spacing_frequency_hz, layout)
    if frequency_hz and not 0 < (frequency_hz := frequency_hz + part.offset_hz) <= 1e15:
        raise ValueError(f"offset_hz puts its centre at {frequency_hz:g} Hz")
    return Span(elements, frequency_hz, part.bandwidth_hz, part.offset_hz, spacing_m, spacing_frequency_hz, layout)


def check_reducible(settings: StreamSettings, tuning: Tuning, spacing_frequency_hz: float | None = None) -> None:
    """Raise ValueError unless they can."""
    Array(settings, span_of(tuning, None, spacing_frequency_hz))
    rate_hz = tuning.sample_rate_hz
    if rate_hz is None:
        if settings.gate or settings.subbands:
            raise ValueError(f"{'gate' if settings.gate else 'subbands'} needs the stream's sample rate; state it")
        return
    if settings.gate:
        _check_gate(settings.gate, rate_hz)
    for name, part in settings.subbands.items():
        try:
            check_band(part.offset_hz, part.bandwidth_hz, rate_hz)
            Array(settings, span_of(tuning, part, spacing_frequency_hz))
        except ValueError as error:
            raise ValueError(f"subbands.{name}: {error}") from None
    if (decimation := sum(rate_hz / part.bandwidth_hz for part in settings.subbands.values())) > MAX_DECIMATION:
        raise ValueError(
            f"subbands: their filters are too long together; the sample rate over each bandwidth_hz may add up to "
            f"{MAX_DECIMATION}, got {decimation:.0f}; widen them, or keep fewer"
        )


def _check_gate(gate: Gate, sample_rate_hz: float) -> None:
    if gate.period_s * sample_rate_hz < MIN_PERIOD_SNAPSHOTS or gate.length_s * sample_rate_hz < 1:
        raise ValueError(
            f"a gate needs a period of {MIN_PERIOD_SNAPSHOTS} snapshots and a length of 1, and a snapshot lasts "
            f"{1 / sample_rate_hz:g} s; got period_s {gate.period_s:g} and length_s {gate.length_s:g}"
        )


def check_rate(settings: StreamSettings, rate_hz: float | None) -> None:
    """Raise ValueError for a rate that was probably meant in MS/s."""
    if rate_hz and rate_hz < SLOW_RATE_HZ and not (settings.hop or settings.window):
        raise ValueError(
            f"a sample rate of {rate_hz:g} Hz is too low for the default hop of 10 ms; state it in Hz "
            f"({rate_hz:g}e6 for {rate_hz:g} MS/s) or, if it really is so low, set `hop` or `window` in snapshots"
        )


def check_block_size(settings: StreamSettings, tuning: Tuning, snapshots: int) -> None:
    """Raise ValueError if one block would be too much work."""
    elements, rate_hz, subbands = tuning.elements, tuning.sample_rate_hz, len(settings.subbands)
    hop = settings.hop_snapshots(rate_hz)
    pieces = 1 / hop + (1 / (settings.gate.period_s * rate_hz) if settings.gate and rate_hz else 0)
    work_bytes = 8 * elements * ((1 + subbands) * elements / hop + subbands)
    most = int(min(MAX_BLOCK_PIECES / ((1 + subbands) * pieces), MAX_BLOCK_WORK_BYTES / work_bytes))
    if snapshots > most:
        raise ValueError(
            f"with a hop of {hop} and this gate and sub-bands, a block holds at most {most} snapshots, got "
            f"{snapshots}; send smaller blocks, or lengthen the hop"
        )
