"""The API process: its socket, its server, and the application that the routes make up."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator
from http import HTTPStatus

import uvicorn
import uvloop
from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from doastream.service.addresses import is_loopback, split_address
from doastream.service.api.fleet import Fleet
from doastream.service.api.history import History
from doastream.service.api.middleware import Guard, Sharing, Stopping
from doastream.service.api.openapi import complete_document
from doastream.service.api.routes import RawJSON, changes, health, page, results, timeline
from doastream.service.messages.control import problems_json
from doastream.service.runtime.lifeline import BEAT_S, Lifeline
from doastream.service.runtime.sockets import Sockets
from doastream.service.settings import ServiceSettings

READY_POLL_S = 0.02
ROUTERS = [results.router, timeline.router, changes.router, health.router, page.router]


def run(settings: ServiceSettings, lifeline: Lifeline) -> None:
    with _listen(settings) as listener, Sockets(settings) as sockets:
        uvloop.run(_serve(settings, sockets, listener, lifeline))


def _listen(settings: ServiceSettings) -> socket.socket:
    host, port = split_address(settings.http)
    if not (is_loopback(host) or settings.token or settings.trusted_network):
        raise ValueError(
            f"--http {settings.http} would be open to the network: set DOASTREAM_TOKEN, or give --trusted-network"
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.replace("*", ""), port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "unknown host"
        raise OSError(f"cannot listen on {settings.http} ({reason}): choose another address with --http") from None


async def _serve(settings: ServiceSettings, sockets: Sockets, listener: socket.socket, lifeline: Lifeline) -> None:
    fleet = Fleet(settings, sockets)
    config = uvicorn.Config(
        create_app(fleet),
        log_config=None,
        access_log=False,
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=2,  # `Stopping` has ended every request before that.
    )
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    announcing = asyncio.create_task(_announce(server, fleet, lifeline))
    while not serving.done():
        lifeline.beat()
        fleet.stopping = server.should_exit = server.should_exit or lifeline.stopping
        await asyncio.wait([serving], timeout=BEAT_S)
    announcing.cancel()
    await serving


async def _announce(server: uvicorn.Server, fleet: Fleet, lifeline: Lifeline) -> None:
    """A supervisor wants to hear only when its own pair, which comes first, can answer a block."""
    pause_s = READY_POLL_S
    while not server.started or (lifeline.supervised and not (await fleet.status()).pairs[0].ready):
        await asyncio.sleep(pause_s)
        pause_s = min(1.02 * pause_s, BEAT_S)  # Each question takes time from a worker that is compiling.
    lifeline.announce(f"Serving {fleet.settings.url}/")


def create_app(fleet: Fleet) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        history, truths = History(), page.Truths(fleet.settings.max_streams)
        fleet.estimates.listeners.append(history.add)
        fleet.estimates.on_forget += [history.forget, truths.forget]
        listening = asyncio.create_task(fleet.estimates.follow())
        yield {"fleet": fleet, "history": history, "truths": truths}
        listening.cancel()

    app = FastAPIOffline(
        title="doastream",
        version="1",
        summary="Directions of arrival from antenna arrays with unknown coupling.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # By default the page sends its address to an online validator.
        lifespan=lifespan,
        exception_handlers={RequestValidationError: _refuse_request, HTTPException: _refuse},
    )
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/page", page.PageFiles())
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
