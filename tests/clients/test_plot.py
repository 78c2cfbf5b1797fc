"""The picture of a recording, read back from its figure."""

import numpy as np
import pytest
from matplotlib.image import imread

from doastream.clients.cli.display.plot import Plot
from doastream.clients.files.formats import open_recording
from doastream.clients.files.options import FileOptions
from doastream.clients.offline import OfflineRun
from doastream.dsp.simulation import Coupling, Scene, Simulator, Source

# The second source falls silent before the end, and must be in the spectrum all the same.
SCENE = Scene(sources=(Source(-21.5), Source(34.0, on_s=0.3, off_s=9)), elements=32, coupling=Coupling(taps=(1, 0.3j)))


def plotted(tmp_path, snapshots, method="imbsbl", name="plot.png"):
    np.save(tmp_path / "scene.npy", snapshots)
    run = OfflineRun(open_recording([tmp_path / "scene.npy"], FileOptions(sample_rate_hz=25_600)), method=method)
    plot, follower = Plot(tmp_path / name), run.new_follower()
    for estimate in run.estimates(follower=follower):
        plot.add(estimate, follower)
    return plot


def test_spectrum_tracks_and_coupling_are_the_scene(tmp_path):
    plot = plotted(tmp_path, Simulator(SCENE).read(12_800))
    spectrum, tracks, taps, history = plot.figure().axes

    angles_deg, power_db = map(np.array, spectrum.lines[0].get_data())
    assert sorted(angles_deg[np.argsort(power_db)[-2:]]) == pytest.approx([-21.5, 34], abs=0.05)
    steady, brief = (line.get_xydata() for line in tracks.lines[:2])
    assert steady[-1] == pytest.approx([0.48, -21.5], abs=0.02)
    assert brief[-1] == pytest.approx([0.3, 34], abs=0.04)
    assert taps.lines[0].get_xydata()[0] == pytest.approx([1, 0.3], abs=0.01)
    assert taps.texts[0].get_text() == "+90°"
    assert history.lines[0].get_xydata()[-1] == pytest.approx([0.48, 0.3], abs=0.01)

    plot.save()
    assert imread(tmp_path / "plot.png").std() > 0


def test_another_method_shows_its_sources_without_a_spectrum(tmp_path):
    spectrum = plotted(tmp_path, Simulator(SCENE).read(512), method="root-music").figure().axes[0]
    assert "no spectrum" in spectrum.get_title()
    assert [text.xy[0] for text in spectrum.texts] == pytest.approx([-21.5, 34], abs=0.2)


def test_silence_is_drawn_as_such(tmp_path):
    plotted(tmp_path, np.zeros((8, 300), np.complex64), name="plot.svg").save()
    assert "No source above the noise" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(("name", "cause"), [("scene.npy", ".png"), ("absent/plot.png", "no folder")])
def test_a_path_that_cannot_work_is_refused_before_the_work(tmp_path, name, cause):
    with pytest.raises((ValueError, OSError), match=cause):
        Plot(tmp_path / name)
