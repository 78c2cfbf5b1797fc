"""The page, and the routes that exist for its sake."""

import contextlib
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from doastream.dsp.flags import ADVICE, CONSEQUENCES, Flag, causes_first
from doastream.service.api.fleet import fleet_of
from doastream.service.api.history import History, outlined
from doastream.service.api.routes import Problem, RawJSON, StreamOrBandId
from doastream.service.api.routes.results import newest_estimate
from doastream.service.messages.truth import Truth
from doastream.service.settings import ServiceSettings

FOLDER = Path(__file__).parents[2] / "page"
HEADERS = {
    "Cache-Control": "no-cache",  # After an upgrade, a browser must not mix old modules with new ones.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
}
SPAN_S = 60
RATE_HZ = 2

router = APIRouter(tags=["page"])


class PageFiles(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=FOLDER)

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(HEADERS)
        return response


class Truths:
    """Each stream's truth, as JSON. It may come before its stream does, so the number of streams is limited here."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._json: dict[str, str] = {}

    def get(self, stream: str) -> str:
        return self._json.get(stream) or Truth(points=[]).model_dump_json()

    def put(self, stream: str, known: Truth) -> None:
        self.forget(stream)
        if len(self._json) >= self._most:
            self.forget(next(iter(self._json)))  # The one that was put longest ago.
        self._json[stream] = Truth(points=sorted(known.points, key=lambda point: point.time_ns)).model_dump_json()

    def forget(self, stream: str) -> None:
        self._json.pop(stream, None)


class FlagAdvice(BaseModel):
    cause: str
    cure: str


@router.get("/", include_in_schema=False)
async def page() -> FileResponse:
    return FileResponse(FOLDER / "index.html", headers=HEADERS)


@router.get(
    "/v1/flags",
    responses={200: {"content": {"application/json": {"example": {Flag.CLIPPING: ADVICE[Flag.CLIPPING]._asdict()}}}}},
)
async def flags() -> dict[Flag, FlagAdvice]:
    """What each flag of an estimate means, and what to do about it. Those that can cause others come first."""
    return {flag: FlagAdvice(**ADVICE[flag]._asdict()) for flag in causes_first(Flag)}


@router.get("/v1/page", include_in_schema=False)
async def guide(request: Request) -> dict[str, object]:
    """What the page needs to word its advice."""
    return {"flags": await flags(), "consequences": CONSEQUENCES, "access": Access.of(fleet_of(request).settings)}


@router.get("/v1/page/{stream}", include_in_schema=False)
async def news(request: Request, stream: StreamOrBandId, after: int = -1) -> RawJSON:
    """The newest estimate, and an outline of those in the page's span whose number is above `after`.

    The page asks again and again, because a browser allows all its windows only six open connections to a service.
    `first` numbers the span's oldest estimate, so that the page shows just what `history.csv` would give.
    """
    newest = bytes((await newest_estimate(request, stream)).body)
    history: History = request.state.history
    oldest = history.oldest_within(stream, SPAN_S)
    fresh = history.after(stream, max(after, oldest.number - 1)) if oldest else []
    outline = b",".join(b"[%d,%s]" % (entry.number, entry.json) for entry in outlined(fresh, RATE_HZ))
    first = b"%d" % oldest.number if oldest else b"null"
    return RawJSON(b'{"newest":%s,"first":%s,"outline":[%s]}' % (newest, first, outline))


@router.get("/v1/streams/{stream}/truth", response_model=Truth)
async def truth(request: Request, stream: StreamOrBandId) -> RawJSON:
    """The truth that was last put here."""
    return RawJSON(request.state.truths.get(stream))


@router.put(
    "/v1/streams/{stream}/truth",
    status_code=HTTPStatus.NO_CONTENT,
    responses={400: {"model": Problem, "description": "The body is not text."}},
)
async def show_truth(request: Request, stream: StreamOrBandId, known: Truth) -> None:
    """Have the page draw known angles beside the estimates. The estimator never sees them, and they are not saved."""
    request.state.truths.put(stream, known)


class Access(BaseModel):
    """What a command needs to reach this service, so that the page can offer commands that work as typed."""

    http: str
    needs_token: bool
    needs_keys: bool
    client_keys: Path | None  # The folder of a client that the service admits, if one lies beside the service's own.

    @classmethod
    def of(cls, settings: ServiceSettings) -> Self:
        return cls(
            http=settings.http,
            needs_token=bool(settings.token),
            needs_keys=bool(settings.keys),
            client_keys=_client_folder(settings.keys) if settings.keys else None,
        )


def _client_folder(service_folder: Path) -> Path | None:
    """`doastream keygen` writes each client's folder beside the service's, and admits it under the same name."""
    for admitted in sorted(service_folder.glob("clients/*.key")):
        folder = service_folder.parent / admitted.stem
        with contextlib.suppress(OSError):
            if (folder / "client.key").read_bytes() == admitted.read_bytes():
                return folder
    return None
