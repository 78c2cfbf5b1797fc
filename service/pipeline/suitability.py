"""Whether settings can be applied to the samples that a stream turns out to send."""

from doastream.dsp.subbands import check_band
from doastream.service.pipeline.array import Array, Span
from doastream.service.pipeline.continuity import Tuning
from doastream.service.pipeline.gate import check_gate
from doastream.service.pipeline.settings import StreamSettings, Subband


def span_of(tuning: Tuning, part: Subband | None) -> Span:
    elements, rate_hz, frequency_hz, spacing_m = tuning
    if part is None:
        return Span(elements, frequency_hz, rate_hz, 0.0, spacing_m)
    if frequency_hz and not 0 < (frequency_hz := frequency_hz + part.offset_hz) <= 1e15:
        raise ValueError(f"offset_hz puts its centre at {frequency_hz:g} Hz")
    return Span(elements, frequency_hz, part.bandwidth_hz, part.offset_hz, spacing_m)


def check_reducible(settings: StreamSettings, tuning: Tuning) -> None:
    """Raise ValueError unless they can."""
    Array(settings, span_of(tuning, None))
    rate_hz = tuning.sample_rate_hz
    if rate_hz is None:
        if settings.gate or settings.subbands:
            raise ValueError(f"{'gate' if settings.gate else 'subbands'} needs the stream's sample rate; state it")
        return
    if settings.gate:
        check_gate(settings.gate, rate_hz)
    for name, part in settings.subbands.items():
        try:
            check_band(part.offset_hz, part.bandwidth_hz, rate_hz)
            Array(settings, span_of(tuning, part))
        except ValueError as error:
            raise ValueError(f"subbands.{name}: {error}") from None
