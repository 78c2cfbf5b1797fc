"""The API's questions to a worker that is slow with one stream, or hangs. The test plays the worker."""

import asyncio
import tempfile

import pytest
import zmq
import zmq.asyncio
from starlette.exceptions import HTTPException

from doastream.service.addresses import Inner, Link
from doastream.service.api import control as module
from doastream.service.messages.control import Verb
from doastream.service.runtime.sockets import Sockets
from doastream.service.settings import ServiceSettings


def with_a_worker(scenario):
    async def play(sockets, link):
        plain = sockets.bind(sockets.open(zmq.ROUTER), link.endpoint(Inner.WORKER_CONTROL), "--link")
        control, worker = module.Control(sockets, link, "worker"), zmq.asyncio.Socket.from_socket(plain)
        assert control._plain.poll(30_000, zmq.POLLOUT)
        async with asyncio.timeout(60):
            await scenario(control, worker)

    with tempfile.TemporaryDirectory() as folder, Sockets(ServiceSettings()) as sockets:
        asyncio.run(play(sockets, Link(f"ipc://{folder}")))


async def answer(worker, question):
    await worker.send_multipart([*question[:2], b"200", question[3]])


def test_a_question_that_waits_for_a_slow_stream_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_S", 30)

    async def scenario(control, worker):
        slow = asyncio.create_task(control.ask(Verb.SPECTRUM, "slow"))
        held = await worker.recv_multipart()
        for verb, stream in [(Verb.STATUS, ""), (Verb.SPECTRUM, "quick")]:
            asking = asyncio.create_task(control.ask(verb, stream))
            await answer(worker, await worker.recv_multipart())
            assert await asking == stream.encode()
        await answer(worker, held)
        assert await slow == b"slow"

    with_a_worker(scenario)


def test_a_hung_worker_is_waited_for_once_and_is_back_with_its_first_word(monkeypatch):
    async def scenario(control, worker):
        monkeypatch.setattr(module, "STREAM_PATIENCE_S", 3600)
        with pytest.raises(HTTPException, match=r"503.*has not answered"):
            await control.ask(Verb.SPECTRUM, "roof")
        monkeypatch.setattr(module, "PATIENCE_S", 3600)
        for verb in (Verb.STATUS, Verb.SPECTRUM):
            with pytest.raises(HTTPException, match="503"):
                await control.ask(verb, "roof")

        while await worker.poll(100):
            await answer(worker, await worker.recv_multipart())
        asking = asyncio.create_task(control.ask(Verb.STATUS, "back"))
        question = await worker.recv_multipart()
        await asyncio.sleep(2 * module.RECHECK_S)
        await answer(worker, question)
        assert await asking == b"back"

    with_a_worker(scenario)
