"""What the routes under /v1 have in common."""

from typing import Annotated, Any

from fastapi import Path, Response
from fastapi.openapi.models import Example
from pydantic import BaseModel

from doastream.service.messages.header import BAND_STREAM_PATTERN, STREAM_PATTERN

_SIM = {"sim": Example(summary="The simulator's stream", value="sim")}  # /docs fills its forms from this.
StreamId = Annotated[str, Path(pattern=STREAM_PATTERN, openapi_examples=_SIM, description="The stream's id.")]
StreamOrBandId = Annotated[
    str, Path(pattern=BAND_STREAM_PATTERN, openapi_examples=_SIM, description="The stream's id, or s.b for a sub-band.")
]


class Problem(BaseModel):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    404: {"model": Problem, "description": "No such stream, or no estimate of it yet. The text says why."},
    503: {"model": Problem, "description": "The stream's worker does not answer."},
}


class RawJSON(Response):
    """JSON that another process has already checked and encoded."""

    media_type = "application/json"
