"""A radio's place in time, from which its overflows are counted."""

from typing import Any

# Radios count from power-on unless they are told the time, so only these years, 2001 to 2242, are taken as Unix time.
UNIX_TIMES_NS = range(10**18, 2**33 * 10**9)
TIME_ROUNDING_NS = 2  # Between two times that were each rounded. At 1 GS/s it would pass for lost snapshots.
LONGEST_OVERFLOW_S = 3600  # A longer jump means that the clock was set.


def positive(value: Any) -> float | None:
    """Return a stated rate or frequency, or None for an impossible one, such as the zero that means unknown."""
    return float(value) if isinstance(value, int | float) and 1e-3 <= value <= 1e15 else None


class Timeline:
    """Numbers a radio's snapshots so that those it dropped show as a jump in `sample_index`."""

    def __init__(self, sample_rate_hz: float | None = None) -> None:
        self.sample_index = 0  # Of the next snapshot.
        self.sample_rate_hz = sample_rate_hz
        self._stamp: tuple[int, int] | None = None  # The last index whose time the radio stated, and that time.

    def stamp(self, device_ns: int) -> int:
        """Take the radio's time for the next snapshot, and return how many snapshots that shows to be lost."""
        expected_ns, lost = self._device_ns(), 0
        if expected_ns is not None and self.sample_rate_hz:
            late_s = (device_ns - expected_ns) / 1e9
            if abs(device_ns - expected_ns) > TIME_ROUNDING_NS:
                late = round(late_s * self.sample_rate_hz)
                lost = late if late >= 0 and late_s < LONGEST_OVERFLOW_S else 1
        self.sample_index += lost
        self._stamp = self.sample_index, device_ns
        return lost

    def skip_unknown(self) -> None:
        """Mark a gap whose length nothing tells. It counts as one snapshot, so that no window spans it."""
        self.sample_index += 1
        self._stamp = None

    def set_rate(self, sample_rate_hz: float | None) -> None:
        if sample_rate_hz and sample_rate_hz != self.sample_rate_hz:
            now_ns = self._device_ns()
            self._stamp = None if now_ns is None else (self.sample_index, now_ns)
            self.sample_rate_hz = sample_rate_hz

    @property
    def has_clock(self) -> bool:
        """Whether the next time stamp can be compared with an earlier one."""
        return self._stamp is not None and self.sample_rate_hz is not None

    @property
    def time_ns(self) -> int | None:
        """The next snapshot's Unix time, if the radio knows it."""
        device_ns = self._device_ns()
        return device_ns if device_ns is not None and device_ns in UNIX_TIMES_NS else None

    def duration_ns(self, snapshots: int) -> int:
        return round(snapshots * 1e9 / self.sample_rate_hz) if self.sample_rate_hz else 0

    def _device_ns(self) -> int | None:
        if self._stamp is None:
            return None
        index, device_ns = self._stamp
        known = self.sample_rate_hz or index == self.sample_index
        return device_ns + self.duration_ns(self.sample_index - index) if known else None
