"""Gives each source an id that lasts, and smoothed angles and rates, on the time of capture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from doastream.dsp.geometry import Geometry, Shape
from doastream.dsp.results import Estimate

MAX_TRACKS = 128
ACCELERATION_NOISE = 1.0  # In (deg/s)² per second. With the next, it smooths over about a tenth of a second.
ANGLE_NOISE_DEG = 0.05  # Added to each measurement's own: motion and neighbours bias it by about this.
FIRST_RATE_STD_DEG_PER_S = 20.0
SNR_STD_DB = 3.0
SNR_SMOOTHING = 0.2
CONFIRMING_WINDOWS = 8  # A track seen apart less often may be a stray or a splinter, so its end is no merge.
MERGING_BEAMWIDTHS = 0.5
BLURRED_SIGMAS = 5.0
GATE_SIGMAS = 3.0
LEAST_FORESHORTENING = 0.2  # Towards endfire a beam widens, but not without limit.


class Measurement(NamedTuple):
    angle_deg: float
    std_deg: float
    snr_db: float
    elevation_deg: float = math.nan  # NaN where it was not measured.
    elevation_std_deg: float = math.nan
    may_start: bool = True  # False: it may continue a track, but starts none.


def measurements(found: Estimate) -> list[Measurement]:
    columns = found.angles_deg, found.angle_std_deg, found.snr_db, found.elevations_deg, found.elevation_std_deg
    return list(map(Measurement, *[column.tolist() for column in columns]))


@dataclass(slots=True, eq=False)
class Course:
    """A constant-rate Kalman filter of one angle. Its state is as of `measured_s`."""

    angle_deg: float
    angle_variance: float
    measured_s: float
    last_raw_deg: float
    wraps: bool = False  # An azimuth goes on through ±180°. A cone angle or an elevation stops at ±90°.
    rate_deg_per_s: float = 0.0
    rate_variance: float = FIRST_RATE_STD_DEG_PER_S**2
    covariance: float = 0.0

    def angle_at(self, time_s: float) -> float:
        angle_deg = self.angle_deg + self.rate_deg_per_s * (time_s - self.measured_s)
        if -90.0 <= angle_deg <= 90.0:
            return angle_deg
        return math.remainder(angle_deg, 360) if self.wraps else math.copysign(90.0, angle_deg)

    def variance_at(self, time_s: float) -> float:
        step = time_s - self.measured_s
        growth = 2 * self.covariance + step * (self.rate_variance + step * ACCELERATION_NOISE / 3)
        return self.angle_variance + step * growth

    def correct(self, time_s: float, angle_deg: float, std_deg: float) -> None:
        step = time_s - self.measured_s
        predicted, variance = self.angle_at(time_s), self.variance_at(time_s)
        covariance = self.covariance + step * (self.rate_variance + step * ACCELERATION_NOISE / 2)
        noise = _variance(std_deg)
        total, surprise = variance + noise, math.remainder(angle_deg - predicted, 360)
        self.angle_deg = predicted + variance / total * surprise
        self.rate_deg_per_s += covariance / total * surprise
        self.rate_variance = max(self.rate_variance + step * ACCELERATION_NOISE - covariance**2 / total, 0.0)
        self.angle_variance, self.covariance = variance * noise / total, covariance * noise / total
        self.measured_s = time_s

    def doubt(self, miss_deg: float) -> None:
        """Give up the history, so that the next measurement sets the angle and the one after it the rate."""
        self.angle_variance, self.rate_variance, self.covariance = miss_deg**2, FIRST_RATE_STD_DEG_PER_S**2, 0.0


@dataclass(slots=True, eq=False, kw_only=True)
class Track(Course):
    """The course of a source's azimuth, or of its cone angle on a line, and all else that is known of the source."""

    track_id: int
    snr_db: float
    started_s: float
    elevation: Course | None = None  # None while it is not measured.
    windows_apart: int = 0
    heard_s: float = 0.0  # Like `measured_s`, but a bearing shared with another track counts.
    onset_ns: int | None = None
    coasting: bool = False
    merged: bool = False

    @property
    def confirmed(self) -> bool:
        return self.windows_apart >= CONFIRMING_WINDOWS

    @property
    def elevation_rate_deg_per_s(self) -> float:
        return self.elevation.rate_deg_per_s if self.elevation else math.nan

    def elevation_at(self, time_s: float) -> float:
        """Return NaN while it is not measured."""
        return self.elevation.angle_at(time_s) if self.elevation else math.nan


class Tracks:
    """The tracks of one stream.

    Args:
        geometry: The array. `use` replaces it.
        hold_s: How long a track that is not measured keeps its id.
        gate_deg: How far from where a track was, or is expected, a measurement may lie.
    """

    def __init__(self, geometry: Geometry, hold_s: float, gate_deg: float) -> None:
        self.hold_s, self.gate_deg = hold_s, gate_deg
        self.held: list[Track] = []  # Oldest first.
        self.time_s = 0.0
        self._last_id = 0
        self._is_line = True
        self.use(geometry)

    def use(self, geometry: Geometry) -> None:
        """Go on with another array. A cone angle is no azimuth, so tracks end if only one of the two is a line."""
        if self._is_line != (geometry.shape == Shape.LINE):
            self._is_line, self.held = not self._is_line, []
        self.beamwidth_deg = math.degrees(geometry.beamwidth)
        # dᵀ X d is the square of a change d of direction, in beamwidths: an even aperture's variance is 1/12.
        self._squared_aperture = (12 * geometry.positions.T @ geometry.positions / geometry.elements).tolist()

    def interrupt(self) -> None:
        """Note a break in the signal: whatever is heard next has a new onset."""
        for track in self.held:
            track.coasting = True

    def update(
        self,
        time_s: float,
        seen: Sequence[Measurement],
        *,
        onset_ns: int | None = None,
        start_new: bool = True,
        converged: bool = True,
    ) -> list[Track | None]:
        """Return the track of each measurement. `onset_ns` is stamped on those that the last window did not hear."""
        self.held = [track for track in self.held if not track.coasting or time_s - track.heard_s <= self.hold_s]
        self.time_s = time_s
        owners = self._assign(seen)
        shared = self._find_merges(seen, owners) if len(self.held) > len(owners) - owners.count(None) else ()
        for index, (measured, track) in enumerate(zip(seen, owners, strict=True)):
            if track is None:
                if not (start_new and measured.may_start):
                    continue
                track = owners[index] = self._start(measured)
            elif track not in shared:  # A bearing that stands for two would bend the course of either.
                trusted = self._as_trusted(measured, seen, converged, track)
                if track.wraps:
                    self._correct_elevation(track, trusted)
                track.correct(time_s, trusted.angle_deg, trusted.std_deg)
                track.snr_db += SNR_SMOOTHING * (trusted.snr_db - track.snr_db)
            if track.coasting and not track.merged:
                track.onset_ns = onset_ns
            if not track.confirmed:
                track.windows_apart += sum(self._merges(other, measured) for other in seen) == 1
            if track.elevation and not math.isnan(measured.elevation_deg):
                track.elevation.last_raw_deg = measured.elevation_deg
            track.last_raw_deg, track.heard_s = measured.angle_deg, time_s
        for track in self.held:
            track.coasting, track.merged = track not in owners, track in shared
        if len(self.held) > MAX_TRACKS:
            kept = set(sorted(self.held, key=lambda track: track.heard_s)[-MAX_TRACKS:])
            self.held = [track for track in self.held if track in kept]
        return owners

    def _assign(self, seen: Sequence[Measurement]) -> list[Track | None]:
        """Pair measurements with tracks, likeliest first. The SNR tells sources apart when they cross."""
        pairs = []
        for place, track in enumerate(self.held):
            expected, variance = track.angle_at(self.time_s), track.variance_at(self.time_s)
            for index, measured in enumerate(seen):
                if track.wraps:
                    if not self._in_gate(track, measured):
                        continue
                    surprise, total = self._surprise(track, measured)
                else:
                    miss = abs(measured.angle_deg - expected)
                    gate_deg = self.gate_deg + GATE_SIGMAS * measured.std_deg
                    if miss > gate_deg and abs(measured.angle_deg - track.last_raw_deg) > gate_deg:
                        continue
                    total = variance + _variance(measured.std_deg)
                    surprise = miss**2 / total
                surprise += ((measured.snr_db - track.snr_db) / SNR_STD_DB) ** 2
                # Heavy tails, because sources do turn and fade.
                pairs.append((4 * math.log1p(surprise / 4) + math.log(total), place, index))
        owners: list[Track | None] = [None] * len(seen)
        for _, place, index in sorted(pairs):
            if owners[index] is None and self.held[place] not in owners:
                owners[index] = self.held[place]
        return owners

    def _in_gate(self, track: Track, measured: Measurement) -> bool:
        """Return whether a direction is near where the track is expected, or where it was."""
        elevation, rise_std_deg = track.elevation, measured.elevation_std_deg
        if elevation:  # A level array measures a low source's elevation poorly, and so may the track have.
            rise_std_deg = math.sqrt(rise_std_deg**2 + elevation.angle_variance)
        for angle_deg, elevation_deg in (
            (track.angle_at(self.time_s), track.elevation_at(self.time_s)),
            (track.last_raw_deg, elevation.last_raw_deg if elevation else math.nan),
        ):
            turn_deg = max(abs(math.remainder(measured.angle_deg - angle_deg, 360)) - GATE_SIGMAS * measured.std_deg, 0)
            miss_deg, rise_deg = turn_deg, abs(measured.elevation_deg - elevation_deg)
            if not math.isnan(rise_deg):  # Overhead, every azimuth is near.
                level = math.cos(math.radians(elevation_deg)) * math.cos(math.radians(measured.elevation_deg))
                across_deg = math.degrees(2 * math.sin(math.radians(turn_deg / 2)) * math.sqrt(level))
                miss_deg = math.hypot(across_deg, max(rise_deg - GATE_SIGMAS * rise_std_deg, 0))
            if miss_deg <= self.gate_deg:
                return True
        return False

    def _surprise(self, track: Track, measured: Measurement) -> tuple[float, float]:
        """Return the squared miss in standard deviations, and the product of the two angles' variances."""
        total = track.variance_at(self.time_s) + _variance(measured.std_deg)
        surprise = math.remainder(measured.angle_deg - track.angle_at(self.time_s), 360) ** 2 / total
        if not track.elevation or math.isnan(measured.elevation_deg):
            return surprise, total * self.beamwidth_deg**2
        rise_total = track.elevation.variance_at(self.time_s) + _variance(measured.elevation_std_deg)
        rise_deg = measured.elevation_deg - track.elevation_at(self.time_s)
        return surprise + rise_deg**2 / rise_total, total * rise_total

    def _correct_elevation(self, track: Track, measured: Measurement) -> None:
        now, elevation_deg, std_deg = self.time_s, measured.elevation_deg, measured.elevation_std_deg
        if math.isnan(elevation_deg):
            if track.elevation and now - track.elevation.measured_s > self.hold_s:
                track.elevation = None
        elif track.elevation is None:
            track.elevation = Course(elevation_deg, _variance(std_deg), now, elevation_deg)
        else:
            # As a source passes overhead its azimuth swings round and its elevation turns back, at no constant rate.
            turn_deg = abs(math.remainder(measured.angle_deg - track.angle_at(now), 360))
            if turn_deg > self.gate_deg + GATE_SIGMAS * measured.std_deg:
                track.doubt(turn_deg)
                track.elevation.doubt(self.gate_deg)
            track.elevation.correct(now, elevation_deg, std_deg)

    def _as_trusted(self, own: Measurement, seen: Sequence[Measurement], converged: bool, track: Track) -> Measurement:
        """Return a measurement that barely steers, in place of one of a pair that the fit could hardly tell apart.

        Such a fit trades angle and power between the two, by far more than its error bars say.
        """
        for other in seen:
            if other is not own and (not converged or _blurred(own, other)) and self._merges(other, own):
                std_deg, rise_std_deg = (max(std, self.beamwidth_deg) for std in (own.std_deg, own.elevation_std_deg))
                return Measurement(own.angle_deg, std_deg, track.snr_db, own.elevation_deg, rise_std_deg)
        return own

    def _find_merges(self, seen: Sequence[Measurement], owners: list[Track | None]) -> set[Track]:
        """Return the tracks that have just vanished into another's bearing, or are still there, and those others."""
        shared: set[Track] = set()
        for hidden in self.held:
            if hidden in owners or not hidden.confirmed or (hidden.coasting and not hidden.merged):
                continue
            expected = Measurement(hidden.angle_at(self.time_s), 0.0, 0.0, hidden.elevation_at(self.time_s))
            for measured, owner in zip(seen, owners, strict=True):
                if owner and owner.confirmed and self._merges(measured, expected):
                    shared |= {hidden, owner}
        return shared

    def _merges(self, one: Measurement, other: Measurement) -> bool:
        if self._is_line:
            foreshortening = max(math.cos(math.radians(other.angle_deg)), LEAST_FORESHORTENING)
            return abs(one.angle_deg - other.angle_deg) * foreshortening < MERGING_BEAMWIDTHS * self.beamwidth_deg
        x, y, z = (a - b for a, b in zip(_direction(one), _direction(other), strict=True))
        (xx, xy, xz), (_, yy, yz), (_, _, zz) = self._squared_aperture
        return bool(
            x * (x * xx + 2 * y * xy) + y * (y * yy + 2 * z * yz) + z * (z * zz + 2 * x * xz) < MERGING_BEAMWIDTHS**2
        )

    def _start(self, measured: Measurement) -> Track:
        self._last_id += 1
        track = Track(
            measured.angle_deg,
            _variance(measured.std_deg),
            self.time_s,
            measured.angle_deg,
            wraps=not self._is_line,
            track_id=self._last_id,
            snr_db=measured.snr_db,
            started_s=self.time_s,
            coasting=True,
        )
        if track.wraps:
            self._correct_elevation(track, measured)
        self.held.append(track)
        return track


def _variance(std_deg: float) -> float:
    return std_deg * std_deg + ANGLE_NOISE_DEG**2


def _blurred(one: Measurement, other: Measurement) -> bool:
    """Return whether neither angle tells the two apart. An elevation of NaN does not."""
    return abs(math.remainder(one.angle_deg - other.angle_deg, 360)) < BLURRED_SIGMAS * (
        one.std_deg + other.std_deg
    ) and not (
        abs(one.elevation_deg - other.elevation_deg)
        >= BLURRED_SIGMAS * (one.elevation_std_deg + other.elevation_std_deg)
    )


def _direction(measured: Measurement) -> tuple[float, float, float]:
    """Do as `geometry.direction_of`, without NumPy's cost for each call. No elevation is the horizon."""
    azimuth = math.radians(measured.angle_deg)
    elevation = 0.0 if math.isnan(measured.elevation_deg) else math.radians(measured.elevation_deg)
    return math.cos(elevation) * math.cos(azimuth), -math.cos(elevation) * math.sin(azimuth), math.sin(elevation)
