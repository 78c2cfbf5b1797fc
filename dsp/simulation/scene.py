"""What is in front of the array, and what is wrong with it. A scene file has the same names."""

import functools
import math
from dataclasses import dataclass
from typing import ClassVar, Literal, cast, get_args

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import MAX_ELEMENTS, MIN_ELEMENTS, SPEED_OF_LIGHT_M_PER_S, Real
from doastream.dsp.description import ASSUMED_SPACING, LEAST_SPACING, MOST_SPACING, ShortForm, geometry_of
from doastream.dsp.geometry import Geometry, Shape
from doastream.dsp.options import MAX_TAPS

MAX_PATHS = 64
USUAL_ELEMENTS = 64

CouplingName = Literal["banded", "dipoles", "none"]
_PATH_LIMITS = {
    "angle_deg": (-360, 360),
    "elevation_deg": (-90, 90),
    "polarisation_deg": (-180, 180),
    "ellipticity_deg": (-45, 45),
}


def _require_within(described: object, **limits: tuple[float, float]) -> None:
    for name, (least, most) in limits.items():
        value = getattr(described, name)
        if value is not None and not least <= value <= most:
            raise ValueError(f"{name} must be from {least:g} to {most:g}, got {value}")


@dataclass(frozen=True)
class Echo:
    """A fixed second path that carries its source's waveform, at a random phase."""

    angle_deg: float
    level_db: float = -3.0  # Over the direct path.
    range_m: float = math.inf
    elevation_deg: float = 0.0
    polarisation_deg: float = 0.0
    ellipticity_deg: float = 0.0

    def __post_init__(self) -> None:
        _require_within(self, **_PATH_LIMITS, level_db=(-150, 50))


@dataclass(frozen=True)
class Source:
    angle_deg: float
    snr_db: float = 10.0  # Per element, before coupling.
    range_m: float = math.inf  # From the array's centre.
    to_deg: float | None = None  # A moving source goes to this angle and back, again and again.
    speed_deg_per_s: float | None = None
    start_s: float = 0.0
    on_s: float | None = None  # None: it never stops.
    off_s: float | None = None  # None: it never comes back.
    bandwidth_hz: float | None = None  # Of an OFDM signal. None: Gaussian, with one steering vector for the whole band.
    offset_hz: float = 0.0  # Of the OFDM signal's middle from the centre frequency.
    echoes: tuple[Echo, ...] = ()
    elevation_deg: float = 0.0
    to_elevation_deg: float | None = None
    polarisation_deg: float = 0.0  # From the vertical. At 45 only the first of two polarisations hears it.
    ellipticity_deg: float = 0.0  # 0 is linear, and ±45 circular.

    def __post_init__(self) -> None:
        _require_within(self, **_PATH_LIMITS, snr_db=(-150, 150))
        _require_within(self, to_deg=(-360, 360), to_elevation_deg=(-90, 90), speed_deg_per_s=(0, 1e9))
        _require_within(self, start_s=(0, 1e9), on_s=(1e-9, 1e9), off_s=(0, 1e9))
        _require_within(self, bandwidth_hz=(1e-3, 1e12), offset_hz=(-1e12, 1e12))
        if (self.to_deg is None and self.to_elevation_deg is None) != (self.speed_deg_per_s is None):
            raise ValueError(
                "a moving source needs both to_deg and speed_deg_per_s; to_elevation_deg may stand for to_deg"
            )
        if self.off_s is not None and self.on_s is None:
            raise ValueError("off_s needs on_s, the time that the source is on between its pauses")
        if self.offset_hz and self.bandwidth_hz is None:
            raise ValueError("offset_hz needs bandwidth_hz, the width of the signal to put there")

    def angles_deg(self, times_s: Real) -> Real:
        """Return the angle at each time, which may lie beyond ±180. Motion goes on while the source is silent."""
        return self._moved(self.angle_deg, self.to_deg, times_s)

    def elevations_deg(self, times_s: Real) -> Real:
        return self._moved(self.elevation_deg, self.to_elevation_deg, times_s)

    def _moved(self, from_deg: float, to_deg: float | None, times_s: Real) -> Real:
        if to_deg is None or self.speed_deg_per_s is None or to_deg == from_deg:
            return np.full(len(times_s), float(from_deg))
        ends = ((self.angle_deg, self.to_deg), (self.elevation_deg, self.to_elevation_deg))
        legs = times_s * self.speed_deg_per_s / math.hypot(*(end - start for start, end in ends if end is not None))
        return np.asarray(to_deg + (from_deg - to_deg) * np.abs(legs % 2 - 1))

    def is_on(self, times_s: Real) -> NDArray[np.bool_]:
        elapsed_s = times_s - self.start_s
        if self.on_s is None:
            return elapsed_s >= 0
        in_cycle_s = elapsed_s if self.off_s is None else elapsed_s % (self.on_s + self.off_s)
        return (elapsed_s >= 0) & (in_cycle_s < self.on_s)


@dataclass(frozen=True)
class Coupling:
    """That of real dipoles, or a banded Toeplitz one: drawn as in the ImBSBL paper's Eq. 41, or stated by `taps`."""

    level_db: float = -5.0  # The paper's α.
    taps: tuple[complex, ...] | None = None  # Starting with 1, so `(1,)` is an array without coupling.
    avoid_nulls: bool = True  # Draw again until no path starts more than 6 dB into a null.
    drift_deg: float = 0.0  # Each tap's phase swings this far either way.
    drift_period_s: float = 60.0
    jump_at_s: float | None = None  # From then on, a second draw is in force.
    model: CouplingName | None = None  # None: banded on a uniform line, and dipoles on any other array.
    load_ohms: float = 50.0  # Of each dipole's receiver.

    def __post_init__(self) -> None:
        _require_within(self, level_db=(-150, 0), drift_deg=(0, 180), drift_period_s=(1e-9, 1e9), jump_at_s=(0, 1e9))
        _require_within(self, load_ohms=(0, 1e9))
        if self.model not in (None, *get_args(CouplingName)):
            raise ValueError(f"model must be one of {', '.join(get_args(CouplingName))}, got {self.model!a:.40}")
        if self.taps is not None and not (
            1 <= len(self.taps) <= MAX_TAPS and self.taps[0] == 1 and all(abs(tap) <= 10 for tap in self.taps)
        ):
            raise ValueError(f"taps must be 1 to {MAX_TAPS} numbers no larger than 10, starting with 1")


@dataclass(frozen=True)
class Channels:
    """The receivers' errors, each drawn once per channel, evenly between minus and plus its value."""

    gain_db: float = 0.0
    phase_deg: float = 0.0
    dead: tuple[int, ...] = ()  # These have lost their antenna, and give only noise.

    def __post_init__(self) -> None:
        _require_within(self, gain_db=(0, 60), phase_deg=(0, 180))


@dataclass(frozen=True)
class Noise:
    """Gaussian noise of unit power per channel."""

    unequal_db: float = 0.0  # Each channel's level is drawn evenly between minus and plus this.
    bandwidth_hz: float | None = None  # Of a receive filter, which shapes the Gaussian sources too.
    coupled: bool = False  # It enters before the coupling, as noise from the sky does.
    absent: bool = False

    def __post_init__(self) -> None:
        _require_within(self, unequal_db=(0, 60))


@dataclass(frozen=True)
class Scene:
    __pydantic_config__: ClassVar = {"extra": "forbid"}  # A misspelt name in a scene file is an error.

    sources: tuple[Source, ...] = ()
    elements: int = cast(int, None)  # Left out, it becomes the count of the panel or the positions, or else 64.
    spacing: float | tuple[float, float] = ASSUMED_SPACING  # In wavelengths. On a panel it may be across, and up.
    sample_rate_hz: float = 25_600.0
    center_frequency_hz: float = 3.5e9
    coupling: Coupling = Coupling()
    channels: Channels = Channels()
    noise: Noise = Noise()
    seed: int = 0
    array: str | None = None  # These three are as in a stream's settings.
    positions_wavelengths: tuple[tuple[float, float, float], ...] | None = None
    polarisations: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        _require_within(self, elements=(MIN_ELEMENTS, MAX_ELEMENTS), seed=(0, math.inf))
        if not all(LEAST_SPACING <= each <= MOST_SPACING for each in np.ravel(self.spacing)):
            raise ValueError(f"spacing must be from {LEAST_SPACING:g} to {MOST_SPACING:g}, got {self.spacing}")
        object.__setattr__(self, "elements", self.geometry.elements)
        self._check_coupling()
        _require_within(self, sample_rate_hz=(1, 1e12), center_frequency_hz=(1, 1e15))
        if len(self.paths) > MAX_PATHS:
            raise ValueError(f"a scene holds at most {MAX_PATHS} sources and echoes, got {len(self.paths)}")
        if not all(0 <= channel < self.elements for channel in self.channels.dead):
            raise ValueError(f"dead channels are numbered from 0 to {self.elements - 1}, got {self.channels.dead}")
        _require_within(self.noise, bandwidth_hz=(self.sample_rate_hz / 64, self.sample_rate_hz))
        half_length_m = np.linalg.norm(self.geometry.positions, axis=1).max() * self.wavelength_m
        for index, source in enumerate(self.sources if self.geometry.shape == Shape.LINE else ()):
            _check_cone_angles(source, f"sources[{index}]")
        for path in self.paths:
            if not path.range_m > half_length_m:
                raise ValueError(f"range_m must exceed half the array, {half_length_m:.3g} m, got {path.range_m}")
        for source in self.sources:
            needed_hz = (source.bandwidth_hz or 0) + 2 * abs(source.offset_hz)
            if needed_hz > self.sample_rate_hz:
                raise ValueError(
                    f"the source at {source.angle_deg:g} degrees needs a sample_rate_hz of at least {needed_hz:g} "
                    f"for its bandwidth_hz and offset_hz, got {self.sample_rate_hz:g}"
                )

    @functools.cached_property
    def geometry(self) -> Geometry:
        placed = self.positions_wavelengths is not None
        counted = placed or ShortForm.parse(self.array or "line").columns
        return geometry_of(
            self.elements or (None if counted else USUAL_ELEMENTS),
            array=self.array,
            spacing=None if placed and self.spacing == ASSUMED_SPACING else self.spacing,
            positions_wavelengths=self.positions_wavelengths,
            polarisations=self.polarisations,
        )

    @property
    def coupling_model(self) -> CouplingName:
        """The model in force."""
        if self.coupling.model or self.geometry.spacing is not None:
            return self.coupling.model or "banded"
        return "none" if self.coupling.taps == (1,) else "dipoles"

    def _check_coupling(self) -> None:
        """Refuse what the model in force would ignore."""
        model, usual = self.coupling_model, Coupling()
        if model == "banded" and self.geometry.spacing is None:
            raise ValueError('banded coupling needs a uniform line; on this array the model is "dipoles" or "none"')
        owners = dict.fromkeys(("level_db", "taps", "drift_deg", "jump_at_s"), "banded") | {"load_ohms": "dipoles"}
        for name, owner in owners.items():
            value = getattr(self.coupling, name)
            if model != owner and value != getattr(usual, name) and (model, value) != ("none", (1,)):
                raise ValueError(f'{name} belongs to the coupling model "{owner}", but this scene\'s is "{model}"')

    @property
    def wavelength_m(self) -> float:
        return SPEED_OF_LIGHT_M_PER_S / self.center_frequency_hz

    @property
    def paths(self) -> list[Source | Echo]:
        """Every way by which a signal reaches the array."""
        return [*self.sources, *(echo for source in self.sources for echo in source.echoes)]


def _check_cone_angles(path: Source | Echo, place: str) -> None:
    for name in ("angle_deg", "to_deg"):
        if abs(angle_deg := getattr(path, name, None) or 0) > 90:
            raise ValueError(f"{place}: {name} must be from -90 to 90 on a line, got {angle_deg}")
    if path.elevation_deg or getattr(path, "to_elevation_deg", None):
        raise ValueError(f"{place}: a line of elements measures no elevation, so give the cone angle as angle_deg")
    for index, echo in enumerate(path.echoes if isinstance(path, Source) else ()):
        _check_cone_angles(echo, f"{place}.echoes[{index}]")
