"""The receiver: y = G (C x + n), with x the sum of the emitters and G the channels' errors."""

import math
from dataclasses import dataclass

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.geometry import Shape
from doastream.dsp.simulation.emitter import Emitter
from doastream.dsp.simulation.scene import Scene
from doastream.dsp.simulation.true_coupling import true_coupling
from doastream.dsp.simulation.waveforms import FRAME_SNAPSHOTS, Gaussian


@dataclass(frozen=True, eq=False)
class Truth:
    """The sources and echoes that are on at one moment, by ascending angle, and the coupling then."""

    angles_deg: Real
    snr_db: Real
    range_m: Real  # inf in the far field.
    coupling: Complex  # As in `Estimate`: of the middle element to itself, and to each further neighbour.
    elevations_deg: Real  # NaN on a line.


class Simulator:
    """A scene's endless stream. The same scene gives the same samples, however they are cut into reads."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.sample_index = 0  # Of the next snapshot to be read.
        # A generator for each part, so that changing one part of a scene leaves the others' draws alone.
        rngs = np.random.default_rng(scene.seed).spawn(3 + len(scene.sources))
        band_share = (scene.noise.bandwidth_hz or scene.sample_rate_hz) / scene.sample_rate_hz
        self._coupling = true_coupling(scene, rngs[0])
        self._noise = Gaussian(rngs[1], scene.elements, band_share)
        gain, phase, level = rngs[2].uniform(-1, 1, (3, scene.elements))
        self.channel_gains: Complex = 10 ** (gain * scene.channels.gain_db / 20) * np.exp(
            1j * phase * np.radians(scene.channels.phase_deg)
        )
        self._noise_levels = (10 ** (level * scene.noise.unequal_db / 20)).astype(np.float32)
        self._emitters = [Emitter(scene, *pair, band_share) for pair in zip(scene.sources, rngs[3:], strict=True)]
        self._unread = np.empty((0, scene.elements), np.complex64)

    def read(self, count: int) -> Complex64:
        """Return the next snapshots, shape (elements, count). The transpose is contiguous, as the wire wants it."""
        by_time = np.empty((count, self.scene.elements), np.complex64)
        done = 0
        while done < count:
            if not len(self._unread):
                self._unread = self._frame(self.sample_index + done)
            taken, self._unread = self._unread[: count - done], self._unread[count - done :]
            by_time[done : done + len(taken)] = taken
            done += len(taken)
        self.sample_index += count
        return by_time.T

    def truth(self, time_s: float) -> Truth:
        """Return the truth at any time since the first snapshot."""
        when = np.array([time_s])
        paths: list[tuple[float, ...]] = []
        for source in self.scene.sources:
            if source.is_on(when)[0]:
                paths.append(
                    (source.angles_deg(when)[0], source.elevations_deg(when)[0], source.snr_db, source.range_m)
                )
                paths += [
                    (echo.angle_deg, echo.elevation_deg, source.snr_db + echo.level_db, echo.range_m)
                    for echo in source.echoes
                ]
        paths = sorted((math.remainder(angle_deg, 360), *rest) for angle_deg, *rest in paths)
        angles_deg, elevations_deg, snr_db, range_m = np.array(paths, float).reshape(-1, 4).T
        if self.scene.geometry.shape == Shape.LINE:
            elevations_deg[:] = np.nan
        return Truth(angles_deg, snr_db, range_m, self._coupling.at(time_s), elevations_deg)

    def coupling_matrix(self, time_s: float = 0.0) -> Complex:
        """Return C at any time. It is symmetric."""
        return self._coupling.matrix_at(time_s)

    def _frame(self, first_index: int) -> Complex64:
        scene = self.scene
        times_s = (first_index + np.arange(FRAME_SNAPSHOTS)) / scene.sample_rate_hz
        incident = np.zeros((FRAME_SNAPSHOTS, scene.elements), np.complex64)
        for emitter in self._emitters:
            incident += emitter.next_frame(times_s)
        noise = np.float32(0) if scene.noise.absent else self._noise.next_frame() * self._noise_levels
        if scene.noise.coupled:
            incident += noise
        frame = incident @ self.coupling_matrix(times_s.mean()).astype(np.complex64)
        frame[:, scene.channels.dead] = 0
        if not scene.noise.coupled:
            frame += noise
        frame *= self.channel_gains.astype(np.complex64)
        return frame
