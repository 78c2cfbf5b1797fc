"""A reducer and a follower joined by hand, and signals to feed them."""

import numpy as np

from doastream.dsp.simulation import Scene, Simulator
from doastream.service.messages.block import Block
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings

START_NS = 1_798_900_000 * 10**9


def settings_of(**fields):
    return PipelineSettings.from_tables(fields, {})


def noise(elements, count, seed=0):
    parts = np.random.default_rng(seed).standard_normal((count, 2 * elements), np.float32) / np.float32(np.sqrt(2))
    return parts.view(np.complex64).T


def wave(elements, angle_deg, spacing=0.5):
    return np.exp(-2j * np.pi * spacing * np.arange(elements) * np.sin(np.radians(angle_deg)))[:, None]


def line(elements, spacing=0.5):
    return panel(1, elements, spacing)


def panel(rows, columns, across=0.5, up=0.5):
    return np.array([(0, across * column, up * row) for row in range(rows) for column in range(columns)], float)


def circle(elements, spacing=0.5):
    radius = spacing / 2 / np.sin(np.pi / elements)
    return radius * towards(360 * np.arange(elements) / elements, np.zeros(elements)).T


def towards(azimuth_deg, elevation_deg):
    azimuth, elevation = np.radians(azimuth_deg), np.radians(elevation_deg)
    return np.array([np.cos(elevation) * np.cos(azimuth), -np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])


def heard(positions, *directions_deg, count=1024, seed=0):
    """Return what uncoupled elements hear of independent 20 dB sources, each at an azimuth and an elevation."""
    responses = np.exp(2j * np.pi * positions @ towards(*np.transpose(directions_deg)))
    return noise(len(positions), count, seed) + 10 * responses @ noise(len(directions_deg), count, seed + 1)


def simulated(count, *sources, **scene):
    return Simulator(Scene(sources, **scene)).read(count)


def plain_scatter(snapshots):
    wide = snapshots.astype(complex)
    return np.tril(wide @ wide.conj().T)


def angles(estimate):
    return [source.angle_deg for source in estimate.sources]


class Pipeline:
    def __init__(self, **settings):
        self.settings = settings_of(**settings)
        self.reducer, self.follower = Reducer(self.settings), Follower(self.settings)
        self.index = 0

    def hops(self, snapshots, index=None, **header):
        start = self.index if index is None else index
        self.index = start + snapshots.shape[1]
        return list(self.reducer.push(Block.from_snapshots("s", snapshots, start, **header)))

    def feed(self, snapshots, index=None, **header):
        return [self.follower.push(hop) for hop in self.hops(snapshots, index, **header)]

    def change(self, **patch):
        self.settings = self.settings.changed("s", patch)
        self.follower.check(self.settings)
        self.follower.configure(self.settings)
        self.reducer.configure(self.settings)

    @property
    def counters(self):
        return self.reducer.counters()["s"]
