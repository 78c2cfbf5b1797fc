"""One source and its echoes, as uncoupled elements hear them."""

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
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
            10 ** (echo.level_db / 20)
            * np.exp(2j * np.pi * rng.random())
            * self._respond(echo, echo.angle_deg, echo.elevation_deg)
            for echo in source.echoes
        )
        self._at_rest = self._all_paths(source.angle_deg, source.elevation_deg)

    def next_frame(self, times_s: Real) -> Complex64:
        """Return the shape (snapshots, elements). A moving OFDM source is held still for each symbol."""
        source, responses = self._source, self._at_rest
        if source.speed_deg_per_s is not None:
            course_deg = np.array([source.angles_deg(times_s), source.elevations_deg(times_s)])
            responses = self._all_paths(*(course_deg if source.bandwidth_hz is None else course_deg.mean(axis=1)))
        if isinstance(self._waveform, Ofdm):
            frame = self._waveform.next_frame(responses)
        else:
            frame = self._waveform.next_frame() * responses
        frame[~source.is_on(times_s)] = 0
        return frame

    def _all_paths(self, angles_deg: Real | float, elevations_deg: Real | float) -> Complex64:
        responses = self._respond(self._source, angles_deg, elevations_deg) + self._echoes
        return np.ascontiguousarray(10 ** (self._source.snr_db / 20) * responses, np.complex64)

    def _respond(self, path: Source | Echo, angles_deg: Real | float, elevations_deg: Real | float) -> Complex:
        """Return a row of elements for each frequency, or for each angle.

        A true delay τ behind the array's centre turns the subcarrier at f by a further exp(-2πj f τ).
        """
        scene, geometry = self._scene, self._scene.geometry
        at_carrier, lead_cycles = geometry.waves(angles_deg, elevations_deg, path.range_m / scene.wavelength_m)
        if geometry.polarisation_count == 2:
            at_carrier *= port_amplitudes(path.polarisation_deg, path.ellipticity_deg)[geometry.polarisations, None]
        if self._source.bandwidth_hz is None:
            return at_carrier.T
        shares = self._frequencies_hz[:, None] / scene.center_frequency_hz
        return np.asarray(at_carrier.T * np.exp(2j * np.pi * shares * lead_cycles.T))


def port_amplitudes(polarisation_deg: float, ellipticity_deg: float = 0.0) -> Complex:
    """Return what elements at +45° and at -45° take from a wave, with a mean power of 1."""
    off_axis, ellipticity = np.radians([45 - polarisation_deg, -45 - polarisation_deg]), np.radians(ellipticity_deg)
    return np.asarray(
        np.sqrt(2) * (np.cos(ellipticity) * np.cos(off_axis) + 1j * np.sin(ellipticity) * np.sin(off_axis))
    )
