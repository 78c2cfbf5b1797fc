"""Whether settings can be applied to what a stream turns out to be. Each check raises ValueError."""

from doastream.dsp.subbands import check_band
from doastream.service.pipeline.array import Array
from doastream.service.pipeline.continuity import Tuning
from doastream.service.pipeline.gate import check_gate
from doastream.service.pipeline.settings import StreamSettings


def check_suitable(settings: StreamSettings, tuning: Tuning) -> None:
    """Check the settings that apply to hops."""
    Array(settings, tuning.elements, tuning.center_frequency_hz, tuning.sample_rate_hz)


def check_reducible(settings: StreamSettings, tuning: Tuning) -> None:
    """Check those that need the samples as well."""
    check_suitable(settings, tuning)
    elements, rate_hz, frequency_hz = tuning
    if rate_hz is None:
        if settings.gate or settings.subbands:
            raise ValueError(f"{'gate' if settings.gate else 'subbands'} needs the stream's sample rate; state it")
        return
    if settings.gate:
        check_gate(settings.gate, rate_hz)
    for name, part in settings.subbands.items():
        try:
            check_band(part.offset_hz, part.bandwidth_hz, rate_hz)
            if frequency_hz and not 0 < frequency_hz + part.offset_hz <= 1e15:
                raise ValueError(f"offset_hz puts its centre at {frequency_hz + part.offset_hz:g} Hz")
            Array(settings, elements, frequency_hz and frequency_hz + part.offset_hz, part.bandwidth_hz)
        except ValueError as error:
            raise ValueError(f"subbands.{name}: {error}") from None
