import re
from pathlib import Path

import pytest

from doastream.clients.demo.scenes import DEMO_SCENE, load_scene, scene_blocks
from doastream.dsp.simulation import Channels, Coupling, Echo, Noise, Scene, Simulator, Source

EVERYTHING = """
elements = 16
sample_rate_hz = 30.72e6
[[sources]]
angle_deg = -20
range_m = 10
bandwidth_hz = 18e6
[[sources.echoes]]
angle_deg = 5
[coupling]
taps = [1, "0.3-0.2j", 0.1]
[channels]
dead = [3]
[noise]
coupled = true
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_gives_its_scene(tmp_path, encoding, newline):
    (path := tmp_path / "scene.toml").write_text(EVERYTHING, encoding, newline=newline)

    assert load_scene(path) == Scene(
        (Source(-20, range_m=10, bandwidth_hz=18e6, echoes=(Echo(5),)),),
        elements=16,
        sample_rate_hz=30.72e6,
        coupling=Coupling(taps=(1, 0.3 - 0.2j, 0.1)),
        channels=Channels(dead=(3,)),
        noise=Noise(coupled=True),
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"element = 8", "element: unknown name"),
        (b"[[source]]\nangle_deg = 1", "source: unknown name"),
        (b"[[sources]]\nangle_deg = 1\nseed = 2", "sources[0].seed: unknown name"),
        (b"[[sources]]\nangle_deg = 1\n[[sources.echoes]]\nangle_deg = 1\nsnr_db = 2", "echoes[0].snr_db: unknown"),
        (b"[[sources]]\nsnr_db = 1", "sources[0].angle_deg: Field required"),
        (b"[[sources]]\nangle_deg = 0\n[[sources]]\nangle_deg = 100", "sources[1]: angle_deg must be from -90 to 90"),
        (b"[sources]\nangle_deg = 1", "[[sources]]"),
        (b"spacing = 0,5", "line 1"),
        ("seed = 1".encode("utf-16"), "save it as UTF-8"),
        pytest.param(b"a = " + b"[" * 10_000, "not valid TOML", id="nested"),
        pytest.param(bytes(2**21), "too large", id="large"),
    ],
)
def test_a_mistake_names_the_file_and_the_place(tmp_path, content, cause):
    (path := tmp_path / "scene.toml").write_bytes(content)

    with pytest.raises(ValueError, match=rf"^{re.escape(str(path))}.*{re.escape(cause)}"):
        load_scene(path)


def test_the_manuals_scene_loads(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/simulator.md").read_text()
    (path := tmp_path / "scene.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])

    assert [source.range_m for source in load_scene(path).sources] == [10, 40]


def test_blocks_cover_the_duration_and_the_last_ends_the_stream():
    headers = [block.header for block in scene_blocks(Simulator(load_scene(DEMO_SCENE)), "sim", 256, 600)]

    assert [(header.sample_index, header.end) for header in headers] == [(0, False), (256, False), (512, True)]
    assert headers[2].time_ns - headers[0].time_ns == 20_000_000
