"""Routes that follow a stream through time: its events, its history and its tracks."""

import asyncio
import io
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import StreamingResponse
from msgspec import to_builtins

from doastream.service.api.estimates import BATCH_S
from doastream.service.api.fleet import Fleet, fleet_of
from doastream.service.api.history import Entry, History, representative, thinned
from doastream.service.api.openapi import ESTIMATE, ESTIMATE_SCHEMA, TRACKS, answers, csv_example
from doastream.service.api.routes import REFUSALS, RawJSON, StreamOrBandId
from doastream.service.messages.control import Verb
from doastream.service.messages.diagnostics import TracksReport
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.messages.estimate_csv import EstimateCsv
from doastream.service.messages.header import to_json

KEEP_ALIVE_S = 10.0  # Proxies close a silent connection.
LONGEST_NAP_S = 0.25
ESTIMATES_PER_CHUNK = 100  # A long answer is sent in pieces, and other requests are served between them.

router = APIRouter(prefix="/v1/streams/{stream}", tags=["results"], responses=REFUSALS)

Rate = Annotated[
    float | None,
    Query(
        ge=0.001,
        le=1e6,
        examples=[5],
        description="At most this many a second: of each period, the newest with the most sources. By default, all.",
    ),
]
TIME = "Unix time in ns: an estimate's `time_ns`, or its `published_ns` if the sender gives no time."


async def _history_of(request: Request, stream: StreamOrBandId) -> History:
    history: History = request.state.history
    fleet_of(request).estimates.catch_up()
    if not history.newest(stream):
        await fleet_of(request).ask(stream, Verb.NEWEST)  # Refuses with the reason, unless only this process is new.
    return history


async def _selected(
    stream: StreamOrBandId,
    history: Annotated[History, Depends(_history_of)],
    from_ns: Annotated[int | None, Query(description=f"From this time on. {TIME}")] = None,
    to_ns: Annotated[int | None, Query(description="Up to this time, and not including it.")] = None,
    last_s: Annotated[
        float | None, Query(ge=0, le=1e9, examples=[60], description="Only this long before the newest estimate.")
    ] = None,
    rate_hz: Rate = None,
) -> list[Entry]:
    entries = [
        entry
        for entry in (history.after(stream, -1) if last_s is None else history.last(stream, last_s))
        if (from_ns is None or entry.time_ns >= from_ns) and (to_ns is None or entry.time_ns < to_ns)
    ]
    return thinned(entries, rate_hz) if rate_hz else entries


Selected = Annotated[list[Entry], Depends(_selected)]


@router.get(
    "/events",
    response_class=StreamingResponse,
    responses=answers(
        "text/event-stream",
        example=f"data: {to_json(ESTIMATE).decode()}\n\n",
        schema={
            "type": "string",
            "contentMediaType": "application/json",
            "contentSchema": ESTIMATE_SCHEMA,
        },
    ),
)
async def events(
    request: Request, stream: StreamOrBandId, history: Annotated[History, Depends(_history_of)], rate_hz: Rate = None
) -> StreamingResponse:
    """Server-sent events, each an `EstimateMessage`, from now until the client leaves. `curl -N` shows them."""
    newest = history.newest(stream)
    return StreamingResponse(
        _events(fleet_of(request), history, stream, newest.number if newest else -1, rate_hz),
        media_type="text/event-stream",
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},  # Or nginx would hold events back.
    )


async def _events(
    fleet: Fleet, history: History, stream: str, sent: int, rate_hz: float | None
) -> AsyncIterator[bytes]:
    """A client has no queue, only its place in the history, so a slow one costs no memory and delays nobody."""
    period_s = 1 / rate_hz if rate_hz else 0.0
    due_s = keep_alive_s = time.monotonic()
    while not fleet.stopping:
        now_s = time.monotonic()
        if now_s >= due_s and (fresh := history.after(stream, sent)):
            fresh = [representative(fresh)] if rate_hz else fresh[:ESTIMATES_PER_CHUNK]
            sent, due_s, keep_alive_s = fresh[-1].number, now_s + period_s, now_s + KEEP_ALIVE_S
            yield b"".join(b"data: %s\n\n" % entry.json for entry in fresh)
        elif now_s >= keep_alive_s:
            keep_alive_s = now_s + KEEP_ALIVE_S
            yield b": waiting\n\n"
        else:
            await asyncio.sleep(min(due_s - now_s, LONGEST_NAP_S) if due_s > now_s else BATCH_S)


@router.get(
    "/history",
    responses=answers(
        "application/json", example=[to_builtins(ESTIMATE)], schema={"type": "array", "items": ESTIMATE_SCHEMA}
    ),
)
async def history_as_json(entries: Selected) -> StreamingResponse:
    """The recent estimates, oldest first. The streams share a fixed amount of memory, and the oldest go first."""

    async def pieces() -> AsyncIterator[bytes]:
        yield b"["
        separator = b""
        async for chunk in _chunks(entries):
            yield separator + b",".join(chunk)
            separator = b","
        yield b"]"

    return StreamingResponse(pieces(), media_type="application/json")


@router.get(
    "/history.csv",
    response_class=StreamingResponse,
    responses=answers("text/csv", example=csv_example(), schema={"type": "string"}),
)
async def history_as_csv(stream: StreamOrBandId, entries: Selected) -> StreamingResponse:
    """The same, with a row for each source. A window that has none gets one row with those columns empty."""
    text = io.StringIO()
    table = EstimateCsv(text)

    async def pieces() -> AsyncIterator[str]:
        async for chunk in _chunks(entries):
            for estimate in chunk:
                table.write(EstimateMessage.from_json(estimate))
            yield text.getvalue()
            text.seek(0)
            text.truncate()
        yield text.getvalue()  # The header, if there was no row.

    headers = {"Content-Disposition": f'attachment; filename="{stream}.csv"'}
    return StreamingResponse(pieces(), media_type="text/csv", headers=headers)


async def _chunks(entries: list[Entry]) -> AsyncIterator[list[bytes]]:
    for start in range(0, len(entries), ESTIMATES_PER_CHUNK):
        yield [entry.json for entry in entries[start : start + ESTIMATES_PER_CHUNK]]
        await asyncio.sleep(0)


@router.get("/tracks", response_model=TracksReport, responses=answers("application/json", example=TRACKS.model_dump()))
async def tracks(request: Request, stream: StreamOrBandId) -> RawJSON:
    """The tracks that are measured or held, as of the newest window."""
    return RawJSON(await fleet_of(request).ask(stream, Verb.TRACKS))
