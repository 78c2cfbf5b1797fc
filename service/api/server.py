"""The API process."""

import asyncio
import os
import socket

import uvicorn
import uvloop

from doastream.service.addresses import is_loopback, split_address
from doastream.service.api.app import create_app
from doastream.service.api.fleet import Fleet
from doastream.service.processes.lifeline import BEAT_S, Lifeline
from doastream.service.processes.sockets import Sockets
from doastream.service.settings import ServiceSettings

READY_POLL_S = 0.02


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
