"""Shares a process's time between streams."""

from collections.abc import Iterable


class Turns:
    """The stream that has had the least time goes next, so a costly one waits while cheap ones catch up."""

    def __init__(self) -> None:
        self._had_s: dict[str, float] = {}
        self._level_s = 0.0  # What the last one to go had had. A stream saves up no time by being idle.

    def choose(self, waiting: Iterable[str]) -> str:
        """Of equals, the first goes."""
        stream = min(waiting, key=self._had)
        self._level_s = self._had(stream)
        return stream

    def charge(self, stream: str, spent_s: float) -> None:
        self._had_s[stream] = self._had(stream) + spent_s

    def forget(self, stream: str) -> None:
        self._had_s.pop(stream, None)

    def _had(self, stream: str) -> float:
        return max(self._had_s.get(stream, 0.0), self._level_s)
