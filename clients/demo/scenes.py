"""Simulated scenes for the commands: read from a TOML file, and cut into blocks."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from doastream.clients.cli.errors import one_line
from doastream.dsp.description import ShortForm
from doastream.dsp.simulation import Scene, Simulator
from doastream.service.messages.block import Block
from doastream.service.messages.header import Layout
from doastream.service.settings import read_toml

SHOWN = ("line", "panel", "circle")  # Each has its scene beside this file.
DEMO_SCENE = Path(__file__).with_name("line.toml")


def load_scene(path: Path) -> Scene:
    """Read a scene, whose names are those of `Scene` and its parts. A shape's name alone stands for the demo's."""
    if str(path) in SHOWN and not path.is_file():
        path = DEMO_SCENE.with_stem(str(path))
    if not (tables := read_toml(path)):
        raise ValueError(f"{path} is empty; add a [[sources]] table, or write `sources = []` for noise alone")
    try:
        return TypeAdapter(Scene).validate_python(tables)
    except ValidationError as error:
        raise ValueError(f"{path}: {one_line(error)}") from None


def line_spacing(scene: Scene) -> float | None:
    """Return the spacing if that says all there is to say of the array."""
    is_line = scene.positions_wavelengths is None and ShortForm.parse(scene.array or "line").name == "line"
    return scene.spacing if is_line and not isinstance(scene.spacing, tuple) else None


def scene_blocks(simulator: Simulator, stream: str, size: int, total: int | None = None) -> Iterator[Block]:
    """Yield blocks of `size` snapshots, stamped as if capture began now, until there have been `total` snapshots."""
    scene, start_ns = simulator.scene, time.time_ns()
    if spacing := line_spacing(scene):
        spacing_m, layout = spacing * scene.wavelength_m, None
    else:
        geometry = scene.geometry
        ports = geometry.polarisations if geometry.polarisation_count > 1 else None
        spacing_m, layout = None, Layout.of(positions_m=geometry.positions * scene.wavelength_m, polarisations=ports)
    while (index := simulator.sample_index) != total:
        count = size if total is None else min(size, total - index)
        yield Block.from_snapshots(
            stream,
            simulator.read(count),
            index,
            sample_rate_hz=scene.sample_rate_hz,
            center_frequency_hz=scene.center_frequency_hz,
            spacing_m=spacing_m,
            layout=layout,
            time_ns=start_ns + round(1e9 * index / scene.sample_rate_hz),
            end=index + count == total,
        )


def duration_snapshots(scene: Scene, duration_s: float | None) -> int | None:
    if duration_s is not None and not 0 < duration_s < 1e9:
        raise ValueError(f"--duration is a positive number of seconds, got {duration_s:g}")
    return None if duration_s is None else max(1, round(duration_s * scene.sample_rate_hz))


def describe(scene: Scene) -> str:
    """Return a line on the array, and one on each source."""
    shape = "" if line_spacing(scene) else f" ({scene.array or 'by their positions'})"
    lines = [
        f"{scene.elements} elements{shape} {scene.geometry.least_distance:.3g} wavelengths apart, "
        f"{scene.sample_rate_hz / 1e6:g} MS/s at {scene.center_frequency_hz / 1e6:g} MHz, seed {scene.seed}"
    ]
    for source in scene.sources:
        facts = [f"{source.angle_deg:+g}°", *[f"{source.elevation_deg:+g}° up"] * bool(source.elevation_deg)]
        facts.append(f"{source.snr_db:g} dB")
        if math.isfinite(source.range_m):
            facts.append(f"{source.range_m:g} m away")
        if source.speed_deg_per_s is not None:
            ends = (source.to_deg, ""), (source.to_elevation_deg, " up")
            end = ", ".join(f"{end_deg:+g}°{up}" for end_deg, up in ends if end_deg is not None)
            facts.append(f"to {end} and back at {source.speed_deg_per_s:g}°/s")
        if source.on_s:
            facts.append(f"on for {source.on_s:g} s at a time")
        if source.bandwidth_hz:
            facts.append(f"OFDM of {source.bandwidth_hz / 1e6:g} MHz")
        lines.append("  " + ", ".join([*facts, *(f"an echo at {echo.angle_deg:+g}°" for echo in source.echoes)]))
    return "\n".join(lines)
