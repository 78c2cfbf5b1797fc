"""The array that a stream's settings describe: which input is which element, and where its angles point."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex64
from doastream.dsp.options import MAX_FRACTIONAL_BANDWIDTH, Options
from doastream.service.pipeline.settings import StreamSettings

SPEED_OF_LIGHT_M_PER_S = 299_792_458.0
ASSUMED_SPACING = 0.5
MAX_WINDOW_BYTES = 256 * 2**20


class Array:
    """A stream's settings, applied to one band of it. Raises ValueError if they cannot suit it."""

    def __init__(
        self, settings: StreamSettings, inputs: int, center_frequency_hz: float | None, bandwidth_hz: float | None
    ) -> None:
        self.settings, self.inputs = settings, inputs
        self.center_frequency_hz, self.bandwidth_hz = center_frequency_hz or None, bandwidth_hz
        self.wavelength_m = SPEED_OF_LIGHT_M_PER_S / center_frequency_hz if center_frequency_hz else None
        self.channels = list(settings.channels or range(inputs))[:: -1 if settings.reverse_channels else 1]
        if max(self.channels) >= inputs:
            raise ValueError(f"channels names input {max(self.channels)}, but the stream has 0 to {inputs - 1}")
        if settings.window_hops > (most := MAX_WINDOW_BYTES // (8 * len(self.channels) ** 2)):
            raise ValueError(f"a window of {len(self.channels)} elements holds at most {most} hops; lengthen the hop")
        self._gains = settings.calibration.gains(self.channels) if settings.calibration else None
        self._as_sent = self._gains is None and not settings.invert_iq and self.channels == list(range(inputs))
        share = bandwidth_hz / center_frequency_hz if bandwidth_hz and center_frequency_hz else 0.0
        self.options = Options(
            self._spacing(), settings.sources, settings.sector_deg, settings.taps, min(share, MAX_FRACTIONAL_BANDWIDTH)
        )
        self.options.check_against(len(self.channels))

    def _spacing(self) -> float:
        if self.settings.spacing_m is None:
            return self.settings.spacing or ASSUMED_SPACING
        if self.wavelength_m is None:
            raise ValueError("spacing_m needs the stream's centre frequency; state it, or give spacing in wavelengths")
        spacing = self.settings.spacing_m / self.wavelength_m
        if not 1e-3 <= spacing <= 1e3:
            raise ValueError(f"spacing_m makes {spacing:.3g} wavelengths; check that it is in metres, the tuning in Hz")
        return spacing

    @property
    def beamwidth_deg(self) -> float:
        return math.degrees(1 / (len(self.channels) * self.options.spacing))

    def arrange(self, scatter: Complex64) -> Complex64:
        """Turn the inputs' Σ x xᴴ into the calibrated elements'. Only lower triangles count."""
        if self._as_sent:
            return scatter
        places, signs, weights = self._arrangement
        arranged = scatter.take(places)
        arranged.view(np.float32)[...] *= signs
        arranged *= weights
        return arranged

    @cached_property
    def _arrangement(self) -> tuple[NDArray[np.intp], NDArray[np.float32], Complex64]:
        """Where each entry is found, the signs of its two parts, and what undoes the gains."""
        row, column = np.meshgrid(self.channels, self.channels, indexing="ij")
        places = np.maximum(row, column) * self.inputs + np.minimum(row, column)
        conjugated = (row < column) != self.settings.invert_iq
        signs = np.stack([np.ones(row.shape), np.where(conjugated, -1, 1)], axis=-1).reshape(len(row), -1)
        inverse = np.ones(len(row)) if self._gains is None else 1 / self._gains
        weights = np.outer(inverse, inverse.conj())
        weights = weights.conj() if self.settings.invert_iq else weights
        return places, signs.astype(np.float32), weights.astype(np.complex64)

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
