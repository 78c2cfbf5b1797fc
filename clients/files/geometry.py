"""From the positions and the pose that a file states to what a block's header says of the array."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from doastream.dsp.array import Real
from doastream.dsp.geometry import Geometry
from doastream.service.messages.header import Layout

Point = tuple[float, float, float]  # In metres. In SigMF, +x is boresight, +y is left and +z is up.
ROUNDED = 0.03  # Of the spacing: enough for positions that were rounded to the millimetre at 6 GHz.
EXACT = 1e-9


class Pose(NamedTuple):
    """An array is rolled about its boresight, which is then raised by the tilt and turned to the heading."""

    heading_deg: float | None = None
    tilt_deg: float | None = None
    roll_deg: float = 0.0  # Right-handed, so that 90° takes the left side to the top.


class StatedArray(NamedTuple):
    """The fields of a block's header. A uniform line has a spacing, and any other array has positions."""

    spacing_m: float | None = None
    layout: Layout | None = None

    @property
    def is_placed(self) -> bool:
        return bool(self.spacing_m or (self.layout and self.layout.has_positions))

    @property
    def facts(self) -> list[str]:
        """Return it in words."""
        facts, layout = [], self.layout or Layout()
        if self.spacing_m:
            facts.append(f"{abs(self.spacing_m):g} m apart" + ", numbered from the left" * (self.spacing_m < 0))
        if positions := layout.positions_m or layout.positions_wavelengths:
            size = " × ".join(f"{extent:.3g}" for extent in np.ptp(positions, axis=0).round(9))
            facts.append(f"placed within {size} {'m' if layout.positions_m else 'wavelengths'}")
        if layout.polarisations:
            facts.append("two polarisations")
        angles_deg = {"heading": layout.heading_deg, "tilt": layout.tilt_deg}
        return facts + [f"{name} {angle_deg:g}°" for name, angle_deg in angles_deg.items() if angle_deg is not None]


def stated_array(positions_m: Sequence[Point | None], pose: Pose, known: Layout, tolerance: float) -> StatedArray:
    """Add to what is `known`, or raise ValueError for positions that make no array. One unknown position voids all.

    Our angle is SigMF's azimuth when a line's elements run towards +y, so its spacing is negative if they run to -y.
    """
    fields = msgspec.structs.asdict(known) | {"heading_deg": pose.heading_deg, "tilt_deg": pose.tilt_deg}
    spacing_m = None
    if (places := _rolled(positions_m, pose.roll_deg)) is not None:
        step = None if known.polarisations else _step_m(places, tolerance)
        is_posed = pose.heading_deg is not None or pose.tilt_deg is not None
        if step is not None and _along_y(step):
            spacing_m = math.copysign(np.linalg.norm(step), step[1])
        elif step is not None and not (is_posed and (pose.tilt_deg or abs(step[2]) > ROUNDED * np.linalg.norm(step))):
            spacing_m = float(np.linalg.norm(step))
            if pose.heading_deg is not None:  # That of x, whereas the line's angles count from its own broadside.
                fields["heading_deg"] = (pose.heading_deg + math.degrees(math.atan2(step[0], step[1]))) % 360
        else:
            fields |= {"positions_m": places, "polarisations": known.polarisations or _ports(positions_m)}
    layout = Layout.of(**fields)
    if positions := layout.positions_m or layout.positions_wavelengths:
        Geometry(positions, layout.polarisations)
    return StatedArray(spacing_m, None if layout == Layout() else layout)


def position_notes(positions_m: Sequence[Point | None], pose: Pose) -> list[str]:
    if (places := _rolled(positions_m, pose.roll_deg)) is None:
        return ["some of its positions are unknown, so none is used"] * any(positions_m)
    if (step := _step_m(places, ROUNDED)) is None or _along_y(step):
        return []
    return ["its elements do not lie along y, so angles are from the line's broadside and not SigMF's azimuth"]


def _rolled(positions_m: Sequence[Point | None], roll_deg: float) -> Real | None:
    if len(positions_m) < 2 or None in positions_m:
        return None
    cosine, sine = (round(part(math.radians(roll_deg)), 15) for part in (math.cos, math.sin))
    with np.errstate(all="ignore"):
        return np.asarray(np.array(positions_m) @ [[1, 0, 0], [0, cosine, sine], [0, -sine, cosine]])


def _step_m(places: Real, tolerance: float) -> Real | None:
    """Return the step from each element to the next, if they lie evenly along a line."""
    with np.errstate(all="ignore"):
        line, step = np.linspace(places[0], places[-1], len(places), retstep=True)
        on_line = np.linalg.norm(line - places, axis=1).max() < tolerance * np.linalg.norm(step) < np.inf
    return np.asarray(step) if on_line else None


def _along_y(step: Real) -> bool:
    return bool(abs(step[1]) > (1 - ROUNDED**2) * np.linalg.norm(step))


def _ports(positions_m: Sequence[Point | None]) -> list[int] | None:
    """SigMF has no field for polarisation, but two channels in every place are the two ports of each antenna."""
    if set(Counter(positions_m).values()) != {2}:
        return None
    return [int(positions_m.index(position) < element) for element, position in enumerate(positions_m)]
