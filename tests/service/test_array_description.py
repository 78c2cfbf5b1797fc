import numpy as np
import pytest
from pydantic import ValidationError

from doastream.dsp.simulation import Channels, Source
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings
from tests.service.piping import Pipeline, angles, noise, settings_of, simulated, wave

SCENE = simulated(2048, Source(20.0))


def test_spectrum_bearing_and_track_agree():
    pipeline = Pipeline()
    (source,) = pipeline.feed(simulated(2048, Source(23.0)))[-1].sources
    spectrum, (track,) = pipeline.follower.spectrum("s"), pipeline.follower.tracks("s").tracks
    assert [source.angle_deg, source.smoothed_angle_deg, track.angle_deg] == pytest.approx([23] * 3, abs=0.01)
    assert spectrum.angles_deg[np.argmax(spectrum.power_db)] == pytest.approx(23, abs=0.3)


def test_a_heading_gives_a_compass_bearing_and_its_rear_twin():
    (source,) = Pipeline(heading_deg=350).feed(SCENE)[-1].sources
    assert [source.angle_deg, source.bearing_deg, source.rear_bearing_deg] == pytest.approx([20, 10, 150], abs=0.01)


def test_an_elevation_turns_the_cone_angle_into_an_azimuth():
    azimuth, elevation = np.radians([50, 30])
    towards_source = np.cos(elevation) * np.array([np.sin(azimuth), np.cos(azimuth), np.tan(elevation)])
    places = np.outer(-0.5 * np.arange(16), [1, 0, 0])  # Element 0 is on the right.
    snapshots = 0.01 * noise(16, 256) + np.exp(2j * np.pi * places @ towards_source)[:, None] * noise(1, 256, 1)
    (source,) = Pipeline(elevation_deg=30, heading_deg=90).feed(snapshots)[-1].sources
    assert [source.azimuth_deg, source.bearing_deg] == pytest.approx([50, 140], abs=0.05)


def test_swapped_cables_are_flagged_and_a_channel_map_restores_the_answer():
    order = np.arange(64)
    order[[10, 40]] = 40, 10
    swapped = simulated(2048, Source(-33.0), Source(20.0))[order]
    unmapped = Pipeline().feed(swapped)[-1]
    assert (unmapped.flags, unmapped.excluded_channels) == (["faulty_channel"], [10, 40])
    mapped = Pipeline(channels=order.tolist()).feed(swapped)[-1]
    assert (angles(mapped), mapped.flags) == (pytest.approx([-33, 20], abs=0.01), [])


@pytest.mark.parametrize(("wrong", "cure"), [(SCENE[::-1], "reverse_channels"), (SCENE.conj(), "invert_iq")])
def test_one_setting_undoes_a_mirror(wrong, cure):
    assert angles(Pipeline().feed(wrong)[-1]) == [pytest.approx(-20, abs=0.01)]
    cured, right = Pipeline(**{cure: True}).feed(wrong)[-1], Pipeline().feed(SCENE)[-1]
    assert angles(cured) == pytest.approx(angles(right), abs=1e-4)
    assert cured.coupling.im == pytest.approx(right.coupling.im, abs=1e-3)


def test_a_subset_ignores_the_other_inputs_and_names_a_dead_one_by_its_input():
    array = simulated(2048, Source(20.0), elements=16, channels=Channels(dead=(5,)))
    pipeline = Pipeline(channels=list(range(3, 19)))
    last = pipeline.feed(np.vstack([100 * noise(3, 2048), array]))[-1]
    assert (angles(last), last.excluded_channels) == ([pytest.approx(20, abs=0.05)], [8])
    report = pipeline.follower.channels("s")
    assert np.array(report.channels)[report.excluded].tolist() == [8]


def test_a_spacing_in_metres_follows_the_tuning():
    pipeline = Pipeline(spacing_m=0.04)
    for frequency_hz in 2.4e9, 3.5e9:
        spacing = 0.04 * frequency_hz / 299_792_458
        snapshots = noise(16, 512) + 10 * wave(16, 35, spacing) * noise(1, 512, 1)
        last = pipeline.feed(snapshots, center_frequency_hz=frequency_hz)[-1]
        assert (last.spacing_wavelengths, last.spacing_assumed) == (pytest.approx(spacing), False)
        assert angles(last) == [pytest.approx(35, abs=0.1)]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"spacing": 0.5, "sector_deg": (-180, 180)}, "sector_deg: .* from -90 to 90"),
        ({"sector_deg": (0, 400)}, "sector_deg: .* from -360 to 360"),
        ({"sources": 64}, "sources: .* 32"),
        ({"spacing": 0.5, "spacing_m": 0.04}, "not both"),
        ({"window": 1000, "hop": 256}, "whole number of hops"),
        ({"window": 10**6, "hop": 1}, "from 1 to 1024"),
        ({"channels": [0, 1, 1]}, "channels: input 1 is named twice"),
        ({"heading": 10}, "heading"),
        ({"gate": {"period_s": 0.005, "length_s": 2}}, "gate: length_s must be less"),
        ({"subbands": {"a.b": {"offset_hz": 0, "bandwidth_hz": 1}}}, "subbands"),
    ],
)
def test_a_bad_setting_is_named(fields, words):
    with pytest.raises(ValueError, match=rf"^\[streams.roof\] .*{words}"):
        PipelineSettings.from_tables({}, {"roof": fields})


@pytest.mark.parametrize(
    ("fields", "rate_hz", "hop", "hops"),
    [
        ({}, None, 256, 4),
        ({}, 30.72e6, 307_200, 4),
        ({"window": 100}, 1e6, 25, 4),
        ({"window": 1}, None, 1, 1),
        ({"hop": 100}, 1e6, 100, 4),
        ({"window": 800, "hop": 100}, None, 100, 8),
    ],
)
def test_either_of_window_and_hop_implies_the_other(fields, rate_hz, hop, hops):
    settings = StreamSettings(**fields)
    assert (settings.hop_snapshots(rate_hz), settings.window_hops) == (hop, hops)


def test_a_stream_overrides_the_defaults_and_its_subbands_follow_it():
    settings = PipelineSettings.from_tables({"spacing": 0.4, "hop": 64}, {"roof": {"spacing_m": 0.05}})
    assert settings.for_stream("roof.low") == StreamSettings(spacing_m=0.05, hop=64)
    assert settings.for_stream("other") == StreamSettings(spacing=0.4, hop=64)
    assert PipelineSettings.model_validate_json(settings.model_dump_json()) == settings


def test_a_change_is_numbered_and_opens_no_file():
    settings = settings_of(remove_dc=False).changed("s", {"remove_dc": None, "sources": 2})
    assert (settings.number, settings.for_stream("s")) == (1, StreamSettings(sources=2))
    with pytest.raises(ValidationError, match="calibration"):
        settings.changed("s", {"calibration": "array.json"})


def test_a_stated_spacing_gives_the_direction_and_the_settings_override_its_size():
    tuned = {"center_frequency_hz": 299_792_458.0}

    first = Pipeline().feed(SCENE[::-1], spacing_m=-0.5, **tuned)[-1]
    assert (first.sources[0].angle_deg, first.spacing_assumed) == (pytest.approx(20, abs=0.05), False)
    narrow = Pipeline(spacing=0.25).feed(SCENE[::-1], spacing_m=-0.5, **tuned)[-1]
    assert narrow.sources[0].angle_deg == pytest.approx(np.degrees(np.arcsin(2 * np.sin(np.radians(20)))), abs=0.1)
    with pytest.raises(ValueError, match="not evenly spaced"):
        Pipeline(channels=[0, 1, 3]).feed(SCENE, spacing_m=0.5, **tuned)
