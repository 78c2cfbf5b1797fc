"""What the API asks of ingest and the worker.

A request is four frames: a ticket, the verb, a stream id and a JSON body. The reply repeats the ticket, and adds an
HTTP status and a JSON body. The worker sends ingest a verb and a body, and gets no reply.
"""

import json
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any

PATIENCE_S = 1.5  # A process that takes longer to give its status counts as down. No stream's work delays that.
STREAM_PATIENCE_S = 12.0  # A question about a stream waits for its window, which takes seconds on the largest arrays.


class Verb(StrEnum):
    STATUS = "status"
    NEWEST = "newest"
    ARRAY = "array"
    COUPLING = "coupling"
    SPECTRUM = "spectrum"
    CHANNELS = "channels"
    TRACKS = "tracks"
    SETTINGS = "settings"
    CHANGE_SETTINGS = "change_settings"
    RESET_COUPLING = "reset_coupling"
    FORGET = "forget"
    RESUME = "resume"


PROMPT = (Verb.STATUS, Verb.NEWEST, Verb.SETTINGS)  # Answered even while their stream's window is being fitted.
# These may be as slow as a window.
DIAGNOSTICS = (Verb.ARRAY, Verb.COUPLING, Verb.SPECTRUM, Verb.CHANNELS, Verb.TRACKS)


def problems_json(problems: Iterable[Mapping[str, Any]], *place: str) -> bytes:
    """Return the `detail` of a 422 answer, in FastAPI's form: where each bad field is, and what is wrong with it."""
    return json.dumps([{"loc": [*place, *p["loc"]], "msg": p["msg"], "type": p["type"]} for p in problems]).encode()
