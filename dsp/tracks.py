"""Gives each source an id that lasts, and a smoothed angle and rate, on the time of capture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

MAX_TRACKS = 128
ACCELERATION_NOISE = 1.0  # In (deg/s)² per second. With the next, it smooths over about a tenth of a second.
ANGLE_NOISE_DEG = 0.05  # Added to each measurement's own: motion and neighbours bias it by about this.
FIRST_RATE_STD_DEG_PER_S = 20.0
SNR_STD_DB = 3.0
SNR_SMOOTHING = 0.2
CONFIRMING_WINDOWS = 8  # A track seen apart less often may be a stray or a splinter, so its end is no merge.
MERGING_BEAMWIDTHS = 0.5
BLURRED_SIGMAS = 5.0


class Measurement(NamedTuple):
    angle_deg: float
    std_deg: float
    snr_db: float


@dataclass(slots=True, eq=False)
class Track:
    """A constant-rate Kalman filter. Its state is as of `measured_s`."""

    track_id: int
    angle_deg: float
    snr_db: float
    started_s: float
    measured_s: float
    last_raw_deg: float
    angle_variance: float
    rate_deg_per_s: float = 0.0
    rate_variance: float = FIRST_RATE_STD_DEG_PER_S**2
    covariance: float = 0.0
    windows_apart: int = 0
    heard_s: float = 0.0  # Like `measured_s`, but a bearing shared with another track counts.
    onset_ns: int | None = None
    coasting: bool = False
    merged: bool = False

    @property
    def confirmed(self) -> bool:
        return self.windows_apart >= CONFIRMING_WINDOWS

    def angle_at(self, time_s: float) -> float:
        return max(-90.0, min(self.angle_deg + self.rate_deg_per_s * (time_s - self.measured_s), 90.0))

    def variance_at(self, time_s: float) -> float:
        step = time_s - self.measured_s
        growth = 2 * self.covariance + step * (self.rate_variance + step * ACCELERATION_NOISE / 3)
        return self.angle_variance + step * growth

    def correct(self, time_s: float, seen: Measurement) -> None:
        step = time_s - self.measured_s
        predicted, variance = self.angle_at(time_s), self.variance_at(time_s)
        covariance = self.covariance + step * (self.rate_variance + step * ACCELERATION_NOISE / 2)
        noise = _variance(seen)
        total, surprise = variance + noise, seen.angle_deg - predicted
        self.angle_deg = predicted + variance / total * surprise
        self.rate_deg_per_s += covariance / total * surprise
        self.rate_variance = max(self.rate_variance + step * ACCELERATION_NOISE - covariance**2 / total, 0.0)
        self.angle_variance, self.covariance = variance * noise / total, covariance * noise / total
        self.snr_db += SNR_SMOOTHING * (seen.snr_db - self.snr_db)
        self.measured_s = time_s


class Tracks:
    """The tracks of one stream.

    Args:
        beamwidth_deg: At broadside: one radian over the array's length in wavelengths.
        hold_s: How long a track that is not measured keeps its id.
        gate_deg: How far from where a track was, or is expected, a measurement may lie.
    """

    def __init__(self, beamwidth_deg: float, hold_s: float, gate_deg: float) -> None:
        self.beamwidth_deg, self.hold_s, self.gate_deg = beamwidth_deg, hold_s, gate_deg
        self.held: list[Track] = []  # Oldest first.
        self.time_s = 0.0
        self._last_id = 0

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
                if not start_new:
                    continue
                track = owners[index] = self._start(measured)
            elif track not in shared:  # A bearing that stands for two would bend the course of either.
                track.correct(time_s, self._as_trusted(measured, seen, converged, track))
            if track.coasting and not track.merged:
                track.onset_ns = onset_ns
            if not track.confirmed:
                track.windows_apart += sum(self._merges(other.angle_deg, measured.angle_deg) for other in seen) == 1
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
                miss = abs(measured.angle_deg - expected)
                if min(miss, abs(measured.angle_deg - track.last_raw_deg)) <= self.gate_deg + 3 * measured.std_deg:
                    total = variance + _variance(measured)
                    # Heavy tails, because sources do turn and fade.
                    surprise = miss**2 / total + ((measured.snr_db - track.snr_db) / SNR_STD_DB) ** 2
                    pairs.append((4 * math.log1p(surprise / 4) + math.log(total), place, index))
        owners: list[Track | None] = [None] * len(seen)
        for _, place, index in sorted(pairs):
            if owners[index] is None and self.held[place] not in owners:
                owners[index] = self.held[place]
        return owners

    def _as_trusted(self, own: Measurement, seen: Sequence[Measurement], converged: bool, track: Track) -> Measurement:
        """Return a measurement that barely steers, in place of one of a pair that the fit could hardly tell apart.

        Such a fit trades angle and power between the two, by far more than its error bars say.
        """
        for other in seen:
            blurred = abs(other.angle_deg - own.angle_deg) < BLURRED_SIGMAS * (other.std_deg + own.std_deg)
            if other is not own and (blurred or not converged) and self._merges(other.angle_deg, own.angle_deg):
                return Measurement(own.angle_deg, max(own.std_deg, self.beamwidth_deg), track.snr_db)
        return own

    def _find_merges(self, seen: Sequence[Measurement], owners: list[Track | None]) -> set[Track]:
        """Return the tracks that have just vanished into another's bearing, or are still there, and those others."""
        shared: set[Track] = set()
        for hidden in self.held:
            if hidden in owners or not hidden.confirmed or (hidden.coasting and not hidden.merged):
                continue
            expected = hidden.angle_at(self.time_s)
            for measured, owner in zip(seen, owners, strict=True):
                if owner and owner.confirmed and self._merges(measured.angle_deg, expected):
                    shared |= {hidden, owner}
        return shared

    def _merges(self, angle_deg: float, other_deg: float) -> bool:
        foreshortening = max(math.cos(math.radians(other_deg)), 0.2)
        return abs(angle_deg - other_deg) * foreshortening < MERGING_BEAMWIDTHS * self.beamwidth_deg

    def _start(self, measured: Measurement) -> Track:
        self._last_id += 1
        angle_deg, now = measured.angle_deg, self.time_s
        track = Track(
            self._last_id, angle_deg, measured.snr_db, now, now, angle_deg, _variance(measured), coasting=True
        )
        self.held.append(track)
        return track


def _variance(measured: Measurement) -> float:
    return measured.std_deg**2 + ANGLE_NOISE_DEG**2
