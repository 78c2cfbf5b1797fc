"""From a direction as an array measures it to one that a map shows."""

import math

from doastream.dsp.geometry import Geometry, Shape

Vector = tuple[float, float, float]

_LEAST_LEVEL_PART = 0.05  # A line that stands nearer to upright than this says nothing of azimuth.


class Compass:
    """An array's pose. It runs for every source of every window, so it works on plain numbers.

    Args:
        heading_deg: The compass bearing of x.
        tilt_deg: How far x is raised above the horizon, by a turn about y.
        elevation_deg: Of the sources, wherever the array does not measure it.
    """

    def __init__(
        self, geometry: Geometry, heading_deg: float | None, tilt_deg: float | None, elevation_deg: float | None
    ) -> None:
        self._heading_deg, self._tilt_deg, self._elevation_deg = heading_deg, tilt_deg, elevation_deg
        self._is_line = geometry.shape == Shape.LINE
        self._has_rear = geometry.shape == Shape.FLAT and not geometry.is_level
        self._along, _, self._facing = (self._levelled(axis) for axis in geometry.axes.tolist())

    def pointing(self, angle_deg: float, elevation_deg: float) -> dict[str, float]:
        """Return what the pose adds to a source, by the names of its fields. An unmeasured elevation is NaN."""
        is_levelled = self._tilt_deg is not None or self._elevation_deg is not None
        if self._heading_deg is None and not is_levelled:
            return {}
        added: dict[str, float] = {}
        if self._is_line:
            azimuths_deg = self._on_cone(angle_deg)
        else:
            measured = not math.isnan(elevation_deg)
            towards = self._levelled(_direction(angle_deg, elevation_deg if measured else self._elevation_deg or 0.0))
            azimuths_deg = [_azimuth_deg(towards)]
            if self._has_rear:
                ahead = sum(part * normal for part, normal in zip(towards, self._facing, strict=True))
                x, y, z = (part - 2 * ahead * normal for part, normal in zip(towards, self._facing, strict=True))
                azimuths_deg.append(_azimuth_deg((x, y, z)))
            if measured and self._tilt_deg is not None:
                added["horizon_elevation_deg"] = math.degrees(math.atan2(towards[2], math.hypot(*towards[:2])))
        if is_levelled and azimuths_deg:
            added["azimuth_deg"] = math.remainder(azimuths_deg[0], 360)
        if self._heading_deg is not None:
            for name, azimuth_deg in zip(("bearing_deg", "rear_bearing_deg"), azimuths_deg, strict=False):
                added[name] = (self._heading_deg + azimuth_deg + 720) % 360
        return added

    def _on_cone(self, angle_deg: float) -> list[float]:
        """Return the azimuths in front of a line and behind it at which its cone meets the sources' elevation."""
        (x, y, z), elevation = self._along, math.radians(self._elevation_deg or 0.0)
        if (level := math.hypot(x, y)) < _LEAST_LEVEL_PART:
            return []
        cosine = (math.sin(math.radians(angle_deg)) - z * math.sin(elevation)) / (level * math.cos(elevation))
        from_axis_deg = math.degrees(math.acos(max(-1.0, min(cosine, 1.0))))
        to_front_deg = math.copysign(from_axis_deg, y * self._facing[0] - x * self._facing[1])
        return [_azimuth_deg(self._along) + to_front_deg, _azimuth_deg(self._along) - to_front_deg]

    def _levelled(self, vector: Vector) -> Vector:
        (x, y, z), tilt = vector, math.radians(self._tilt_deg or 0.0)
        return x * math.cos(tilt) - z * math.sin(tilt), y, x * math.sin(tilt) + z * math.cos(tilt)


def _direction(azimuth_deg: float, elevation_deg: float) -> Vector:
    azimuth, elevation = math.radians(azimuth_deg), math.radians(elevation_deg)
    return math.cos(elevation) * math.cos(azimuth), -math.cos(elevation) * math.sin(azimuth), math.sin(elevation)


def _azimuth_deg(vector: Vector) -> float:
    return math.degrees(math.atan2(-vector[1], vector[0]))
