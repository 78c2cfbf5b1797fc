import re

import numpy as np
import pytest

from doastream.clients.bench.load import SCENE, repeatable_snapshots
from doastream.clients.bench.music import tuned_music
from doastream.clients.bench.report import at_least, at_most
from doastream.dsp import estimate
from doastream.dsp.simulation import Scene, Simulator, Source
from tests.clients.command_line import doastream


@pytest.mark.parametrize(("elements", "spacing"), [(16, 0.5), (64, 0.4), (256, 0.5)])
def test_the_rival_finds_sources_on_a_coupled_array(elements, spacing):
    angles_deg = [-47.2, -0.01, 23.7]
    snapshots = Simulator(Scene(tuple(Source(angle, 40) for angle in angles_deg), elements, spacing)).read(200)

    assert tuned_music(np.ascontiguousarray(snapshots), 3, spacing) == pytest.approx(angles_deg, abs=0.02)


def test_the_repeated_block_grows_no_ghosts():
    found_deg = estimate(np.tile(repeatable_snapshots(), 50)).angles_deg

    assert found_deg == pytest.approx([source.angle_deg for source in SCENE.sources], abs=1e-3)


def test_a_missed_target_is_marked():
    assert [at_least(value, 3)["Met"] for value in (2.9, 3.1)] == ["NO", "yes"]
    assert [at_most(value, 2, " ms")["Met"] for value in (1.9, 2.1)] == ["yes", "NO"]


def test_the_quick_benchmark_gives_a_figure_for_every_target():
    done = doastream("bench", "--quick")
    results = re.findall(r"\| ([\d.]+)\D*\| [≥≤] [^|]+\| (?:yes|NO) +\|$", done.out, re.MULTILINE)

    assert done.code == 0, done.err
    assert len(results) == 18
    assert all(float(result) > 0 for result in results)
    assert done.out.count("### Cost against") == 3
    assert re.search(r"[\d.]+ MS/s .*% of a 30.72 MS/s radio", done.out)
    assert "updates/s" in done.out
