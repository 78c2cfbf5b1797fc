"""Logging to standard error, at a rate that a fault on every block cannot turn into a full disk."""

import logging
from collections import Counter

BURST = 5
PERIOD_S = 60.0


class RateLimit(logging.Filter):
    """Passes `BURST` records a period from each line of code, then says how many it held back."""

    def __init__(self) -> None:
        self._started_s: dict[tuple[str, int], float] = {}
        self._seen: Counter[tuple[str, int]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if not 0 <= record.created - self._started_s.setdefault(place, record.created) < PERIOD_S:
            self._started_s[place] = record.created
            if (held := self._seen.pop(place) - BURST) > 0:
                record.msg = f"{record.msg} ({held} more like this were not logged)"
        self._seen[place] += 1
        return self._seen[place] <= BURST


def log_as(process: str) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(RateLimit())
    logging.basicConfig(format=f"%(asctime)s {process} %(levelname)s: %(message)s", handlers=[handler])
    logging.getLogger("doastream").setLevel(logging.INFO)
