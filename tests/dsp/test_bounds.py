"""Varied scenes as plain Python, where NumPy checks every index. `make bounds-check` checks the compiled code's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from doastream.dsp import Geometry, Tracker
from tests.dsp import dense
from tests.dsp.arrays import receive, scattered
from tests.dsp.scenes import gaussian, toeplitz

LINE = Geometry.line(12)


def streams():
    """Yield each scene's name, array, options and snapshots."""
    rng, pair = np.random.default_rng(6), dense.unit([-35, 20])
    yield "pair of elements", Geometry.line(2), {}, receive(rng, Geometry.line(2), pair[:1])
    yield "coupled", LINE, {}, toeplitz([1, 0.3j, -0.1], 12) @ receive(rng, LINE, pair, 25) + gaussian(rng, 12, 200)
    yield "one snapshot", LINE, {"sources": 2, "sector_deg": (-60, 60)}, receive(rng, LINE, pair, count=1)
    yield "near", LINE, {}, receive(rng, LINE, pair[:1], range_wavelengths=20)
    yield "dead channel", LINE, {}, receive(rng, LINE, pair) * (np.arange(12) != 11)[:, None]
    yield "uneven noise", LINE, {}, receive(rng, LINE, pair[:1]) + gaussian(rng, 12, 200) * rng.uniform(0, 2, (12, 1))
    yield "noise", LINE, {}, gaussian(rng, 12, 200)
    yield "moving", LINE, {}, np.hstack([receive(rng, LINE, [dense.unit(each)], count=20) for each in np.arange(5)])
    echoed = dense.wave(LINE.positions, pair.T) @ [[10], [7j]] @ gaussian(rng, 1, 200)
    yield "echo", LINE, {}, echoed + gaussian(rng, 12, 200)
    for name, geometry in {
        "panel": Geometry.panel(3, 3, (0.5, 0.8)),
        "two polarisations": Geometry.panel(2, 3, polarisations=2),
        "circle": Geometry.circle(5, 0.34),
        "solid": scattered(6, 0.6, 0.6, 0.6),
    }.items():
        yield name, geometry, {}, receive(rng, geometry, [dense.unit(25, 30)])


def bearings():
    """Return each scene's angles and error bars, after a cold window and a warm one."""
    found = {}
    for name, geometry, options, snapshots in streams():
        tracker = Tracker(geometry, **options)
        result = [tracker.update(snapshots) for _ in range(2)][-1]
        tracker.spectrum(), tracker.channel_diagnostics(), tracker.coupling_diagnostics()
        found[name] = result.angles_deg.tolist(), result.angle_std_deg.tolist()
    return found


def test_the_estimator_gives_the_same_bearings_without_the_compiler():
    script = f"import json, {__name__} as scenes; print(json.dumps(scenes.bearings()))"
    command, root = [sys.executable, "-W", "error::RuntimeWarning", "-c", script], Path(__file__).parents[2]

    interpreted = json.loads(subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, cwd=root))

    for name, (angles_deg, std_deg) in bearings().items():
        np.testing.assert_allclose(interpreted[name][1], std_deg, rtol=0.02, err_msg=name)
        assert (abs(np.subtract(interpreted[name][0], angles_deg)) < 0.1 * np.array(std_deg)).all(), name
