"""Routes that read a stream's results."""

import time

from fastapi import APIRouter, Request

from doastream.service.api.fleet import fleet_of
from doastream.service.api.openapi import AGED_ESTIMATE_SCHEMA, answers
from doastream.service.api.routes import REFUSALS, RawJSON, StreamOrBandId
from doastream.service.messages.control import Verb
from doastream.service.messages.diagnostics import ArrayReport, ChannelsReport, CouplingReport, SpectrumReport
from doastream.service.messages.status import with_age

router = APIRouter(prefix="/v1/streams/{stream}", tags=["results"], responses=REFUSALS)


@router.get("/doa", responses=answers("application/json", schema=AGED_ESTIMATE_SCHEMA))
async def newest_estimate(request: Request, stream: StreamOrBandId) -> RawJSON:
    """The newest estimate, as it was published, and its age."""
    fleet = fleet_of(request)
    fleet.estimates.catch_up()
    if arrival := fleet.estimates.newest.get(stream):
        return RawJSON(with_age(arrival.json, time.monotonic() - arrival.at_s, fleet.settings.stale_after_s))
    return RawJSON(await fleet.ask(stream, Verb.NEWEST))  # It may be older than this process.


@router.get("/array", response_model=ArrayReport)
async def array(request: Request, stream: StreamOrBandId) -> RawJSON:
    """The array that the estimates assume, and who described it."""
    return RawJSON(await fleet_of(request).ask(stream, Verb.ARRAY))


@router.get("/coupling", response_model=CouplingReport)
async def coupling(request: Request, stream: StreamOrBandId) -> RawJSON:
    """The pooled coupling, how far it has settled, and what it does to the array."""
    return RawJSON(await fleet_of(request).ask(stream, Verb.COUPLING))


@router.get("/spectrum", response_model=SpectrumReport)
async def spectrum(request: Request, stream: StreamOrBandId) -> RawJSON:
    """Power against angle in the newest window."""
    return RawJSON(await fleet_of(request).ask(stream, Verb.SPECTRUM))


@router.get("/channels", response_model=ChannelsReport)
async def channels(request: Request, stream: StreamOrBandId) -> RawJSON:
    """Each channel's power, noise and health in the newest window."""
    return RawJSON(await fleet_of(request).ask(stream, Verb.CHANNELS))
