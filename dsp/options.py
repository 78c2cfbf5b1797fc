"""What a caller may tell an estimator about the array and the scene."""

import math
from dataclasses import dataclass
from numbers import Integral

from doastream.dsp.array import MAX_ELEMENTS, MIN_ELEMENTS, unambiguous_sector_deg

MAX_SOURCES = 32
MAX_TAPS = 16
MAX_FRACTIONAL_BANDWIDTH = 2.0  # The band would reach below 0 Hz.


def most_sources(elements: int) -> int:
    """Return how many sources an array can hold. A third of its dimensions are kept to measure the noise."""
    return min(2 * elements // 3, MAX_SOURCES)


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

    def __post_init__(self) -> None:
        if not 0 < self.spacing < math.inf:
            raise ValueError(f"spacing must be a positive number of wavelengths, got {self.spacing}")
        if self.sector_deg is not None and not (
            len(self.sector_deg) == 2 and -90 <= self.sector_deg[0] < self.sector_deg[1] <= 90
        ):
            raise ValueError(
                f"the sector must be two ascending angles from -90 to 90 degrees, got {self.sector_deg}; "
                "a line of elements cannot tell front from back"
            )
        if not 0 <= self.fractional_bandwidth <= MAX_FRACTIONAL_BANDWIDTH:
            raise ValueError(
                f"fractional_bandwidth is the bandwidth over the centre frequency, from 0 to "
                f"{MAX_FRACTIONAL_BANDWIDTH:g}, got {self.fractional_bandwidth}"
            )

    @property
    def sector(self) -> tuple[float, float]:
        """The sector in force, in degrees."""
        return unambiguous_sector_deg(self.spacing) if self.sector_deg is None else self.sector_deg

    def check_against(self, elements: int) -> None:
        """Raise ValueError unless an array of this size can do what is asked."""
        if not MIN_ELEMENTS <= elements <= MAX_ELEMENTS:
            raise ValueError(
                f"an array has {MIN_ELEMENTS} to {MAX_ELEMENTS} elements, got {elements}; "
                "snapshots have the shape (elements, snapshots)"
            )
        for name, asked, most in (
            ("sources", self.sources, most_sources(elements)),
            ("taps", self.taps, most_taps(elements)),
        ):
            if asked is not None and not (isinstance(asked, Integral) and 1 <= asked <= most):
                raise ValueError(f"{name} must be a whole number from 1 to {most} on {elements} elements, got {asked}")
