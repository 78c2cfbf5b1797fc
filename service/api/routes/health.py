"""Routes that say how the service is."""

from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse

from doastream.service.api.fleet import fleet_of
from doastream.service.api.metrics import CONTENT_TYPE, metrics_text
from doastream.service.api.routes import Problem
from doastream.service.messages.status import Status

router = APIRouter(tags=["health"])


@router.get("/v1/status")
async def status(request: Request) -> Status:
    """Every counter, and the state of each stream and process with the next step to take."""
    return await fleet_of(request).status()


@router.get("/healthz")
async def alive() -> dict[str, bool]:
    """200 while the API is up."""
    return {"alive": True}


@router.get("/readyz", responses={503: {"model": Problem, "description": "A process is down or warming up."}})
async def ready(request: Request) -> dict[str, bool]:
    """200 only while every ingest and worker can take a block and answer it."""
    found = await fleet_of(request).status()
    if unready := [pair.state for pair in found.pairs if not pair.ready]:
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, f"{unready[0]}: see /v1/status")
    return {"ready": True}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """The status, for Prometheus."""
    return Response(metrics_text(await fleet_of(request).status()), media_type=CONTENT_TYPE)
