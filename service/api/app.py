"""Assembles the routes into one application."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from doastream.service.api import changes, dashboard, following, health, results
from doastream.service.api.fleet import Fleet
from doastream.service.api.guard import Guard
from doastream.service.api.history import History
from doastream.service.api.openapi import complete_document
from doastream.service.api.routing import RawJSON
from doastream.service.api.sharing import Sharing
from doastream.service.api.stopping import Stopping
from doastream.service.messages.control import problems_json

ROUTERS = [results.router, following.router, changes.router, health.router, dashboard.router]


def create_app(fleet: Fleet) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        history, truths = History(), dashboard.Truths(fleet.settings.max_streams)
        fleet.estimates.listeners.append(history.add)
        fleet.estimates.on_forget += [history.forget, truths.forget]
        listening = asyncio.create_task(fleet.estimates.follow())
        yield {"fleet": fleet, "history": history, "truths": truths}
        listening.cancel()

    app = FastAPIOffline(
        title="doastream",
        version="1",
        summary="Directions of arrival from line arrays with unknown coupling.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # By default the page sends its address to an online validator.
        lifespan=lifespan,
        exception_handlers={RequestValidationError: _refuse_request, HTTPException: _refuse},
    )
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/page", dashboard.PageFiles())
    app.add_middleware(Sharing)  # Added first, so that it runs inside the guard.
    app.add_middleware(Stopping, fleet=fleet)
    app.add_middleware(Guard, settings=fleet.settings)
    complete_document(app, token=bool(fleet.settings.token))
    return app


async def _refuse(request: Request, error: HTTPException) -> Response:
    if error.detail in (HTTPStatus.NOT_FOUND.phrase, HTTPStatus.METHOD_NOT_ALLOWED.phrase):  # The router's own.
        error.detail = f"There is no {request.method} at this path. /docs lists the routes, and /v1/status the streams."
    return await http_exception_handler(request, error)


async def _refuse_request(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's own answer repeats the input, and fails when that holds NaN."""
    return RawJSON(b'{"detail":%s}' % problems_json(error.errors()), HTTPStatus.UNPROCESSABLE_ENTITY)
