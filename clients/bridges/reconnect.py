"""Keeps a bridge running while its radio comes and goes, and tells the user each thing once."""

import logging
import time
from collections.abc import Callable
from typing import NoReturn

RETRY_S = 0.5
REPEAT_S = 30.0

_log = logging.getLogger(__name__)
_said_at: dict[str, float] = {}


class RadioLost(Exception):
    """The radio went away or was never there, and may come back."""


def tell(template: str, *values: object, topic: str | None = None) -> None:
    """Log a message, unless one on the same topic (by default, its template) went out lately."""
    topic, now = topic or template, time.monotonic()
    if now - _said_at.get(topic, -REPEAT_S) >= REPEAT_S:
        _said_at[topic] = now
        _log.warning(template, *values)


def keep_connected(radio: str, session: Callable[[], NoReturn]) -> NoReturn:
    """Run one connection after another. Any error but `RadioLost` ends the bridge."""
    while True:
        try:
            session()
        except RadioLost as error:
            tell("%s: %s; trying again", radio, error, topic=str(error)[:20])
            time.sleep(RETRY_S)
