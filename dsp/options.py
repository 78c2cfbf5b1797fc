"""What a caller may tell an estimator about the array and the scene."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import cast

from doastream.dsp.array import unambiguous_sector_deg
from doastream.dsp.geometry import Geometry, Shape

MAX_SOURCES = 32
MAX_TAPS = 16
MAX_FRACTIONAL_BANDWIDTH = 2.0  # The band would reach below 0 Hz.


def most_sources(elements: int, polarisations: int = 1) -> int:
    """Return how many sources an array can hold. A third of its dimensions are kept to measure the noise."""
    return min(max(2 * elements // (3 * polarisations), 1), MAX_SOURCES)


def most_taps(elements: int) -> int:
    """Return how many taps an array can learn, counting c[0]. With more, the taps can mimic an angle."""
    return min(max((elements - 1) // 3, 1), MAX_TAPS)


@dataclass(frozen=True)
class Options:
    spacing: float = 0.5  # In wavelengths.
    sources: int | None = None  # None: found from the data.
    sector_deg: tuple[float, float] | None = None  # None: the unambiguous sector round broadside.
    taps: int | None = None  # Counting c[0], so 1 means no coupling. None: found from the data.
    fractional_bandwidth: float = 0.0  # The band's width over its centre frequency.
    elevation_sector_deg: tuple[float, float] | None = None
    calibrated: bool = False  # The caller vouches for the channels' phases.
    geometry: Geometry | None = None  # None: a uniform line at `spacing`.

    def __post_init__(self) -> None:
        if isinstance(self.spacing, Geometry):
            raise ValueError("a Geometry is given by name, as in estimate(snapshots, geometry=geometry)")
        if not 0 < self.spacing < math.inf:
            raise ValueError(f"spacing must be a positive number of wavelengths, got {self.spacing}")
        if not isinstance(self.geometry, Geometry | None):
            raise ValueError(
                f"geometry must be a Geometry, such as Geometry(positions); got {type(self.geometry).__name__}"
            )
        is_line = self.geometry is None or self.geometry.shape == Shape.LINE
        check_sectors(self.sector_deg, self.elevation_sector_deg, is_line)
        if not 0 <= self.fractional_bandwidth <= MAX_FRACTIONAL_BANDWIDTH:
            raise ValueError(
                f"fractional_bandwidth is the bandwidth over the centre frequency, from 0 to "
                f"{MAX_FRACTIONAL_BANDWIDTH:g}, got {self.fractional_bandwidth}"
            )

    @property
    def sector(self) -> tuple[float, float]:
        """The sector in force, in degrees."""
        if self.sector_deg is not None:
            return self.sector_deg
        if self.geometry is None:
            return unambiguous_sector_deg(self.spacing)
        if self.geometry.shape == Shape.LINE:
            return unambiguous_sector_deg(1 / self.geometry.lattice.periods[0])
        return (-90.0, 90.0) if self.geometry.shape == Shape.FLAT and self.geometry.axes[2, 0] == 1 else (-180.0, 180.0)

    def check_against(self, elements: int) -> Geometry:
        """Return the geometry of an array of this size, or raise ValueError unless it can do what is asked."""
        geometry = self.geometry or Geometry.line(elements, self.spacing)
        if geometry.elements != elements:
            raise ValueError(
                f"the geometry has {geometry.elements} elements, but the data have {elements}; "
                "snapshots have the shape (elements, snapshots)"
            )
        if self.taps not in (None, 1) and geometry.spacing is None:
            raise ValueError("taps describe the coupling of a uniform line; on this array, leave them out or give 1")
        for name, asked, most in (
            ("sources", self.sources, most_sources(elements, geometry.polarisation_count)),
            ("taps", self.taps, most_taps(elements)),
        ):
            if asked is not None and not (isinstance(asked, Integral) and 1 <= asked <= most):
                raise ValueError(f"{name} must be a whole number from 1 to {most} on {elements} elements, got {asked}")
        return geometry

    def holds(self, angle_deg: float, elevation_deg: float = 0.0) -> bool:
        """Return whether a direction lies in both sectors."""
        (low, high), (lowest, highest) = self.sector, self.elevation_sector_deg or (-90, 90)
        return bool((angle_deg - low) % 360 <= high - low and lowest <= elevation_deg <= highest)

    def of_uniform_line(self) -> "Options | None":
        """Return the same options with a spacing in place of the geometry, or None unless it is the paper's array."""
        if (geometry := self.geometry) is None:
            return self
        if geometry.spacing is None or geometry.positions[0] @ geometry.axes[0] < 0:
            return None
        return replace(self, spacing=geometry.spacing, geometry=None)


def check_sectors(
    sector_deg: tuple[float, float] | None, elevation_sector_deg: tuple[float, float] | None, is_line: bool
) -> None:
    if is_line:
        _check_sector(sector_deg, "the sector", 90, "; a line of elements cannot tell front from back")
        if elevation_sector_deg is not None:
            raise ValueError("a line of elements measures no elevation, so it takes no elevation_sector_deg")
    else:
        _check_sector(sector_deg, "the sector", 360, "; one that holds the rear may run past 180")
        if sector_deg is not None and sector_deg[1] - sector_deg[0] > 360:
            raise ValueError(f"the sector must be at most 360 degrees wide, got {sector_deg}")
        _check_sector(elevation_sector_deg, "the elevation sector", 90)


def _check_sector(sector_deg: tuple[float, float] | None, name: str, limit_deg: int, hint: str = "") -> None:
    if sector_deg is not None and not (
        len(sector_deg) == 2 and -limit_deg <= sector_deg[0] < sector_deg[1] <= limit_deg
    ):
        raise ValueError(
            f"{name} must be two ascending angles from {-limit_deg} to {limit_deg} degrees, got {sector_deg}{hint}"
        )


def as_pair(sector_deg: tuple[float, float] | None) -> tuple[float, float] | None:
    """Return a sector as a tuple, whatever sequence the caller gave, so that options can be hashed."""
    return None if sector_deg is None else cast(tuple[float, float], tuple(sector_deg))
