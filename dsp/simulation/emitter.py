"""One source and its echoes, as uncoupled elements hear them."""

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real, positions_wavelengths, spherical_wave, steering
from doastream.dsp.simulation.scene import Echo, Scene, Source
from doastream.dsp.simulation.waveforms import Gaussian, Ofdm


class Emitter:
    def __init__(self, scene: Scene, source: Source, rng: np.random.Generator, band_share: float) -> None:
        self._scene, self._source = scene, source
        self._waveform: Gaussian | Ofdm
        if source.bandwidth_hz is None:
            self._waveform, self._frequencies_hz = Gaussian(rng, 1, band_share), np.zeros(1)
        else:
            self._waveform = Ofdm(rng, scene.sample_rate_hz, source.bandwidth_hz, source.offset_hz)
            self._frequencies_hz = self._waveform.frequencies_hz
        self._echoes = sum(
            10 ** (echo.level_db / 20) * np.exp(2j * np.pi * rng.random()) * self._respond(echo, echo.angle_deg)
            for echo in source.echoes
        )
        self._at_rest = self._all_paths(source.angle_deg)

    def next_frame(self, times_s: Real) -> Complex64:
        """Return the shape (snapshots, elements). A moving OFDM source is held still for each symbol."""
        source, responses = self._source, self._at_rest
        if source.to_deg is not None:
            angles_deg = source.angles_deg(times_s)
            responses = self._all_paths(angles_deg if source.bandwidth_hz is None else angles_deg.mean())
        if isinstance(self._waveform, Ofdm):
            frame = self._waveform.next_frame(responses)
        else:
            frame = self._waveform.next_frame() * responses
        frame[~source.is_on(times_s)] = 0
        return frame

    def _all_paths(self, angles_deg: Real | float) -> Complex64:
        responses = self._respond(self._source, angles_deg) + self._echoes
        return np.ascontiguousarray(10 ** (self._source.snr_db / 20) * responses, np.complex64)

    def _respond(self, path: Source | Echo, angles_deg: Real | float) -> Complex:
        """Return a row of elements for each frequency, or for each angle.

        A true delay τ behind the array's centre turns the subcarrier at f by a further exp(-2πj f τ).
        """
        scene = self._scene
        range_wavelengths = path.range_m / scene.wavelength_m
        at_carrier = steering(scene.elements, angles_deg, scene.spacing, range_wavelengths).T
        if self._source.bandwidth_hz is None:
            return at_carrier
        position = positions_wavelengths(scene.elements, scene.spacing)
        lead_cycles = spherical_wave(-position * np.sin(np.radians(angles_deg)), position**2, 1 / range_wavelengths)[1]
        shares = self._frequencies_hz[:, None] / scene.center_frequency_hz
        return np.asarray(at_carrier * np.exp(2j * np.pi * shares * lead_cycles))
