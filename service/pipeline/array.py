"""The array that a stream's settings describe: which input is which element, and where its angles point."""

import itertools
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import SPEED_OF_LIGHT_M_PER_S, Complex, Complex64, steering, unambiguous_sector_deg
from doastream.dsp.options import MAX_FRACTIONAL_BANDWIDTH, Options
from doastream.service.messages.hop import HopHeader
from doastream.service.pipeline.settings import StreamSettings

ASSUMED_SPACING = 0.5
MAX_WINDOW_BYTES = 256 * 2**20
RESPONSE_ELEMENTS, RESPONSE_DIRECTIONS = 64, 1024


class Span(NamedTuple):
    """What one band of a stream covers."""

    inputs: int
    center_frequency_hz: float | None
    bandwidth_hz: float | None
    offset_hz: float = 0.0  # From the stream's centre frequency.
    spacing_m: float | None = None  # As the sender states it, with its sign.
    spacing_frequency_hz: float | None = None  # At which a spacing in wavelengths is meant; else the stream's centre.

    @classmethod
    def of(cls, header: HopHeader) -> "Span":
        frequency_hz, bandwidth_hz = header.center_frequency_hz or None, header.bandwidth_hz or header.sample_rate_hz
        return cls(
            header.elements, frequency_hz, bandwidth_hz, header.offset_hz, header.spacing_m, header.spacing_frequency_hz
        )


class Array:
    """A stream's settings, applied to one band of it. Raises ValueError if they cannot suit it."""

    def __init__(self, settings: StreamSettings, span: Span) -> None:
        inputs, center_frequency_hz, bandwidth_hz, offset_hz, spacing_m, _ = span
        self.span = span
        self.settings = settings = _with_geometry(settings, spacing_m) if spacing_m else settings
        if center_frequency_hz and offset_hz >= center_frequency_hz:
            raise ValueError(f"offset_hz must be less than the sub-band's centre frequency, got {offset_hz:g}")
        self.wavelength_m = SPEED_OF_LIGHT_M_PER_S / center_frequency_hz if center_frequency_hz else None
        self.channels = list(settings.channels or range(inputs))[:: -1 if settings.reverse_channels else 1]
        if max(self.channels) >= inputs:
            raise ValueError(f"channels names input {max(self.channels)}, but the stream has 0 to {inputs - 1}")
        if settings.window_hops > (most := MAX_WINDOW_BYTES // (8 * len(self.channels) ** 2)):
            raise ValueError(f"a window of {len(self.channels)} elements holds at most {most} hops; lengthen the hop")
        self._gains = settings.calibration.gains(self.channels) if settings.calibration else None
        self._in_order = not settings.invert_iq and self.channels == list(range(inputs))
        share = bandwidth_hz / center_frequency_hz if bandwidth_hz and center_frequency_hz else 0.0
        self.options = Options(
            self._spacing(), settings.sources, settings.sector_deg, settings.taps, min(share, MAX_FRACTIONAL_BANDWIDTH)
        )
        self.options.check_against(len(self.channels))

    def _spacing(self) -> float:
        frequency_hz = self.span.center_frequency_hz
        if self.settings.spacing_m is None:
            # The antennas stay where they are, whereas a retune or a sub-band has a wavelength of its own.
            meant_hz = self.span.spacing_frequency_hz
            stretch = frequency_hz / (meant_hz or frequency_hz - self.span.offset_hz) if frequency_hz else 1.0
            spacing = (self.settings.spacing or ASSUMED_SPACING) * stretch
        elif self.wavelength_m:
            spacing = self.settings.spacing_m / self.wavelength_m
        else:
            raise ValueError("spacing_m needs the stream's centre frequency; state it, or give spacing in wavelengths")
        if not 1e-3 <= spacing <= 1e3:
            raise ValueError(f"the spacing comes to {spacing:.3g} wavelengths; check the units of spacing_m and tuning")
        return spacing

    @property
    def beamwidth_deg(self) -> float:
        return math.degrees(1 / (len(self.channels) * self.options.spacing))

    def input_responses(self) -> tuple[NDArray[np.intp], Complex]:
        """Return some inputs, and how the radio gives a far source on them from all round: (inputs, directions)."""
        size, spacing = min(len(self.channels), RESPONSE_ELEMENTS), self.options.spacing
        sines = np.linspace(-1, 1, RESPONSE_DIRECTIONS) * math.sin(math.radians(unambiguous_sector_deg(spacing)[1]))
        responses = steering(size, np.degrees(np.arcsin(sines)), spacing)
        responses = responses.conj() if self.settings.invert_iq else responses
        return np.array(self.channels[:size]), responses * (1 if self._gains is None else self._gains[:size, None])

    def arrange(self, scatter: Complex64) -> Complex64:
        """Turn the inputs' Σ x xᴴ into the calibrated elements'. Only lower triangles count."""
        if not self._in_order:
            places, signs = self._reordering
            scatter = scatter.take(places)
            scatter.view(np.float32)[...] *= signs
        return scatter if self._gains is None else scatter * self._correction

    @cached_property
    def _reordering(self) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Where each entry is found, and the signs of its two parts."""
        row, column = np.meshgrid(self.channels, self.channels, indexing="ij")
        places = np.maximum(row, column) * self.span.inputs + np.minimum(row, column)
        conjugated = (row < column) != self.settings.invert_iq
        signs = np.stack([np.ones(row.shape), np.where(conjugated, -1, 1)], axis=-1).reshape(len(row), -1)
        return places, signs.astype(np.float32)

    @cached_property
    def _correction(self) -> Complex64:
        """What undoes the gains in each entry."""
        assert self._gains is not None
        inverse = 1 / (self._gains.conj() if self.settings.invert_iq else self._gains)
        return np.outer(inverse, inverse.conj()).astype(np.complex64)

    def pointing(self, angle_deg: float) -> dict[str, float]:
        """Return what the heading and the elevation add to a cone angle θ, where sin θ = sin azimuth cos elevation."""
        heading_deg, elevation_deg, added = self.settings.heading_deg, self.settings.elevation_deg, {}
        if elevation_deg is not None:
            sine = math.sin(math.radians(angle_deg)) / math.cos(math.radians(elevation_deg))
            angle_deg = added["azimuth_deg"] = math.degrees(math.asin(max(-1.0, min(sine, 1.0))))
        if heading_deg is not None:
            added["bearing_deg"] = (heading_deg + angle_deg + 720) % 360
            added["rear_bearing_deg"] = (heading_deg + 180 - angle_deg + 720) % 360
        return added


def _with_geometry(settings: StreamSettings, spacing_m: float) -> StreamSettings:
    """Return the settings with element 0 on the right, and with the sender's spacing unless they state one."""
    channels = settings.channels or (0, 1)
    changes: dict[str, object] = {"reverse_channels": True} if spacing_m * (channels[-1] - channels[0]) < 0 else {}
    if settings.spacing_assumed:
        stride, *others = {later - earlier for earlier, later in itertools.pairwise(sorted(channels))}
        if others:
            raise ValueError("the inputs in channels are not evenly spaced by the stated geometry; pick ones that are")
        changes["spacing_m"] = abs(spacing_m) * stride
    return settings.model_copy(update=changes)
