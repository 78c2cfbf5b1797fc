"""Routes that change a stream. The worker applies each change whole, or refuses it whole."""

import json
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request

from doastream.service.api.fleet import fleet_of
from doastream.service.api.routes import REFUSALS, Problem, RawJSON, StreamId, StreamOrBandId
from doastream.service.messages.control import Verb
from doastream.service.pipeline.settings import NumberedSettings
from doastream.service.pipeline.settings.calibration import Calibration

router = APIRouter(
    prefix="/v1/streams/{stream}",
    tags=["control"],
    responses=REFUSALS
    | {
        400: {"model": Problem, "description": "The body cannot be parsed."},
        507: {"model": Problem, "description": "The change cannot be saved, so it is not applied."},
    },
)

# Only the worker can check a patch, because the fields must suit each other and the live stream.
Patch = Annotated[dict[str, Any], Body()]


async def _change(request: Request, stream: str, patch: dict[str, Any]) -> RawJSON:
    return RawJSON(await fleet_of(request).ask(stream, Verb.CHANGE_SETTINGS, json.dumps(patch).encode()))


@router.get("/settings", response_model=NumberedSettings)
async def settings(request: Request, stream: StreamOrBandId) -> RawJSON:
    """The settings that the stream has, or will have when it comes."""
    return RawJSON(await fleet_of(request).ask(stream, Verb.SETTINGS))


@router.patch("/settings", response_model=NumberedSettings)
async def change_settings(request: Request, stream: StreamId, patch: Patch) -> RawJSON:
    """Replace the named fields. Null gives a field its built-in default. The change survives restarts."""
    return await _change(request, stream, patch)


@router.put("/calibration", response_model=NumberedSettings)
async def load_calibration(request: Request, stream: StreamId, calibration: Calibration) -> RawJSON:
    """Apply the file that `doastream calibrate` wrote."""
    return await _change(request, stream, {"calibration": calibration.model_dump(mode="json")})


@router.delete("/calibration", response_model=NumberedSettings)
async def remove_calibration(request: Request, stream: StreamId) -> RawJSON:
    return await _change(request, stream, {"calibration": None})


@router.delete("/coupling", status_code=HTTPStatus.NO_CONTENT)
async def reset_coupling(request: Request, stream: StreamId) -> None:
    """Learn the coupling afresh, for the stream and its sub-bands."""
    await fleet_of(request).ask(stream, Verb.RESET_COUPLING)


@router.delete("", status_code=HTTPStatus.NO_CONTENT)
async def forget_stream(request: Request, stream: StreamId) -> None:
    """Drop the stream's counters, estimates, coupling and changed settings. Its next block starts it anew."""
    await fleet_of(request).forget(stream)
