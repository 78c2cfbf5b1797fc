"""Makes a calibration from references, or refreshes the phases of one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doastream.clients.calibration.listening import STEADY_CURE, Heard
from doastream.clients.calibration.places import Mirror, Place, cure_of, mirrors, response
from doastream.dsp.array import Complex, Real
from doastream.dsp.calibration import (
    DEAD_BELOW,
    ChannelFit,
    Reference,
    coupling_of,
    fit_channels,
    refit_phases,
    weights_of,
)
from doastream.dsp.geometry import Shape
from doastream.dsp.options import most_taps
from doastream.dsp.reference_echo import echo_amplitude
from doastream.dsp.results import CouplingKind
from doastream.service.messages.estimate import Coupling
from doastream.service.pipeline.array import Array
from doastream.service.pipeline.follower.saved_coupling import ArrayIdentity
from doastream.service.pipeline.settings.calibration import Calibration

MAX_RESIDUAL = 0.1  # Beyond what noise explains. Measured arrays have left 0.04.
MAX_LEVEL_RESIDUAL = 0.05  # About 2 dB on every channel.
ANGLES_FOR_COUPLING = 3
MAX_GHOST = 0.1  # The amplitude, over a source's own, of the false source that an echo would leave beside each one.
MAX_CHANNEL_RESIDUAL = 0.1  # Of a channel that also stands out: about 45° in one reference of five.
STANDS_OUT = 5.0  # Times the median channel's residual. The fit spreads one channel's fault over a small array.


class Made(NamedTuple):
    calibration: Calibration
    notes: list[str]


def make(name: str, injected: Heard | None, sources: Sequence[tuple[Heard, Place]]) -> Made:
    """Fit the sources if there are any, and keep an injected signal's phases for later updates."""
    everything = [heard for heard, _ in sources] + ([injected] if injected else [])
    array = everything[0].uncalibrated
    for heard in everything:
        if not ArrayIdentity.of(heard.uncalibrated).matches(ArrayIdentity.of(array)):
            raise ValueError(f"{heard.name} has other channels or another tuning than {everything[0].name}")
    by_injection = injected and fit_channels([injected.reference()], response(array, None)[:, None])
    fit = by_injection if by_injection and not sources else _fit_sources(array, sources, injected)
    gains, taps = _as_sent(array, fit.gains), _coupling_as_sent(array, fit.model, fit.coupling)
    elevations_deg = _elevations_deg([place for _, place in sources])
    calibration = Calibration(
        v=2 if elevations_deg or fit.model != CouplingKind.BANDED else 1,
        name=name,
        center_frequency_hz=array.span.center_frequency_hz,
        bandwidth_hz=array.span.bandwidth_hz,
        channels=tuple(array.channels),
        gain_db=_rounded(20 * np.log10(np.abs(gains))),
        phase_deg=_degrees(np.angle(gains)),
        injected_phase_deg=_degrees(np.angle(_as_sent(array, by_injection.gains))) if by_injection else None,
        coupling=Coupling(re=taps.real.tolist(), im=taps.imag.tolist(), std=fit.coupling_std.tolist())
        if len(taps) > 1
        else None,
        coupling_model=fit.model,
        reference_elevations_deg=elevations_deg,
        reference_angles_deg=tuple(place.angle_deg for _, place in sources) or None,
        residual_db=_decibels(fit.residual) if len(sources) > 1 else None,  # A single reference always fits.
    )
    notes = [
        f"Channel {array.channels[element]} did not hear the reference, so it is left as it is: check its cable."
        for element in np.flatnonzero(fit.dead)
    ]
    notes += [
        f"Channel {array.channels[element]} did not hear the injected signal, so `--update --injected` cannot set it."
        for element in (np.flatnonzero(by_injection.dead & ~fit.dead) if by_injection else ())
    ]
    may_couple = array.geometry.spacing is None or most_taps(len(gains)) > 1
    if 0 < len({place[:2] for _, place in sources}) < ANGLES_FOR_COUPLING and may_couple:
        notes.append(f"Under {ANGLES_FOR_COUPLING} angles cannot part the outer channels' gains from the coupling.")
    return Made(calibration, notes)


def update(name: str, old: Calibration, heard: Heard, place: Place | None) -> Made:
    """Measure the phases anew from one source, or from an injected signal if `place` is None."""
    array = heard.uncalibrated
    gains = old.gains(array.channels, array.span.inputs)
    places = [old.channels.index(channel) for channel in array.channels]
    if place is not None:
        if array.geometry.polarisation_count > 1:
            raise ValueError("one source of unknown polarisation cannot set both polarisations; update with --injected")
        taps = np.array(old.coupling.re) + 1j * np.array(old.coupling.im) if old.coupling else np.ones(1, complex)
        coupling = coupling_of(array.geometry, old.coupling_model, _coupling_as_sent(array, old.coupling_model, taps))
        expected = _as_sent(array, gains) * (coupling @ response(array, place))
    elif old.injected_phase_deg is not None:
        expected = _as_sent(array, np.abs(gains) * np.exp(1j * np.radians(old.injected_phase_deg)[places]))
    else:
        raise ValueError(
            "this calibration has never seen the injected signal, which bypasses the antennas; "
            "update it from a source with --angle, or calibrate with both --injected and --angle"
        )
    reference = heard.reference()
    if place is not None:
        _refuse_echo(heard, _levels(reference) / np.abs(expected))
    turns, residual = refit_phases(reference, expected)
    if residual > MAX_LEVEL_RESIDUAL + reference.error**2:
        raise ValueError(
            f"the channels' levels have changed too (residual {_decibels(residual):.0f} dB); "
            "check the cables and gains, or calibrate afresh without --update"
        )
    # One channel of many is lost in the residual, and its new phase would be that of noise.
    if len(silent := np.flatnonzero(np.isnan(_levels(reference)) & (gains != 1))):
        raise ValueError(
            f"channel {array.channels[silent[0]]} no longer hears the reference; "
            "check its cable, or calibrate afresh without --update"
        )
    turns = -turns if array.settings.invert_iq else turns

    def turned(phases_deg: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return phases_deg and _degrees(np.radians(phases_deg)[places] + turns - turns[0])

    changes = {
        "name": name,
        "center_frequency_hz": array.span.center_frequency_hz or old.center_frequency_hz,
        "channels": array.channels,  # An input that was not heard now has an unknown phase.
        "gain_db": [old.gain_db[place] for place in places],
        "phase_deg": turned(old.phase_deg),
        "injected_phase_deg": turned(old.injected_phase_deg),
        "residual_db": _decibels(residual),
    }
    if place is not None:
        changes |= {"reference_angles_deg": [place.angle_deg], "reference_elevations_deg": _elevations_deg([place])}
        changes["v"] = 2 if place.elevation_deg else old.v
    unused = ", ".join(map(str, sorted(set(old.channels) - set(array.channels))))
    notes = [f"It no longer covers the inputs that are not in use: {unused}."] if unused else []
    return Made(Calibration.model_validate(dict(old) | changes), notes)


def _fit_sources(array: Array, sources: Sequence[tuple[Heard, Place]], injected: Heard | None) -> ChannelFit:
    references = [heard.reference() for heard, _ in sources]
    _refuse_echoes([heard for heard, _ in sources], references, injected.reference() if injected else None)

    def fit_with(mirror: Mirror | None) -> ChannelFit:
        responses = [response(array, place, mirror) for _, place in sources]
        return fit_channels(references, np.stack(responses, axis=1), array.settings.taps, geometry=array.geometry)

    def fits(fit: ChannelFit) -> bool:
        return fit.residual < MAX_RESIDUAL + 2 * fit.expected_residual

    may_be_raised = array.geometry.shape != Shape.LINE and not any(place.elevation_deg for _, place in sources)
    hint = ". Every source was taken to be at 0° of elevation; if one was not, give --elevation" * may_be_raised
    fit = fit_with(None)
    if fits(fit):
        worst, usual = int(fit.channel_residuals.argmax()), float(np.median(fit.channel_residuals))
        if fit.channel_residuals[worst] > max(MAX_CHANNEL_RESIDUAL, STANDS_OUT * max(usual, fit.expected_residual)):
            changed = f"channel {array.channels[worst]} changed from one reference to another"
            raise ValueError(f"{changed}; {STEADY_CURE}{hint}")
        return fit
    if likely := [mirror for mirror in mirrors(array) if fits(fit_with(mirror))]:
        raise ValueError(f"the array is mirrored: the sources fit the opposite angles. {cure_of(likely)}")
    raise ValueError(
        f"the sources do not fit those angles (residual {_decibels(fit.residual):.0f} dB); "
        "check the angles and their order, --range, the array's description (--array) and the order of the channels"
        + hint
    )


def _refuse_echoes(sources: Sequence[Heard], references: Sequence[Reference], injected: Reference | None) -> None:
    """Compare each source's levels with the injected signal's, or else with those of the other sources."""
    levels = np.array([_levels(reference) for reference in references])
    for index, (heard, weight) in enumerate(zip(sources, weights_of(references), strict=True)):
        others = np.delete(levels, index, axis=0)
        if injected:
            _refuse_echo(heard, levels[index] / _levels(injected), weight)
        _refuse_echo(heard, levels[index] / (others.mean(axis=0) if len(others) else 1), weight)


def _refuse_echo(heard: Heard, ratios: Real, weight: float = 1.0) -> None:
    """An echo goes into the gains with its reference's weight, and then stands beside every source."""
    if heard.uncalibrated.geometry.spacing is None:  # Only along a uniform line is its ripple a sinusoid.
        return
    if weight * (amplitude := echo_amplitude(ratios)) > MAX_GHOST:
        raise ValueError(
            f"{heard.name}: the channels' levels ripple along the array, as from an echo about "
            f"{-_decibels(amplitude**2):.0f} dB down, which would give every source a ghost; "
            "move the source or the reflector, calibrate on more angles, or use --injected alone"
        )


def _levels(reference: Reference) -> Real:
    """Return each channel's amplitude, or NaN if it did not hear the reference."""
    sizes = np.abs(reference.response)
    return np.where(sizes > DEAD_BELOW * np.median(sizes), sizes, np.nan)


def _as_sent(array: Array, values: Complex) -> Complex:
    """Convert between the array's sense of IQ and the radio's, either way."""
    return values.conj() if array.settings.invert_iq else values


def _coupling_as_sent(array: Array, model: CouplingKind, coefficients: Complex) -> Complex:
    """Impedances weigh outgoing waves, which have no conjugate form, so they always keep the array's sense."""
    return _as_sent(array, coefficients) if model == CouplingKind.BANDED else coefficients


def _elevations_deg(places: Sequence[Place]) -> tuple[float, ...] | None:
    return tuple(place.elevation_deg for place in places) if any(place.elevation_deg for place in places) else None


def _degrees(radians: Real) -> tuple[float, ...]:
    return _rounded((np.degrees(radians) + 180) % 360 - 180)


def _rounded(values: Real) -> tuple[float, ...]:
    return tuple(np.round(values, 4).tolist())


def _decibels(share: float) -> float:
    return round(10 * math.log10(max(share, 1e-12)), 1)
