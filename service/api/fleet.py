"""Every ingest and worker that this API follows, and the way to the pair that carries a stream."""

import asyncio
import json
from http import HTTPStatus
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from doastream.service.addresses import Link
from doastream.service.api.control import Control
from doastream.service.api.estimates import Estimates
from doastream.service.api.states import Reports, explain
from doastream.service.messages.control import Verb
from doastream.service.messages.process_reports import IngestReport, WorkerReport
from doastream.service.messages.status import Status
from doastream.service.pipeline.settings import parent_stream
from doastream.service.runtime.sockets import Sockets
from doastream.service.settings import ServiceSettings

Report = TypeVar("Report", bound=BaseModel)


class Fleet:
    def __init__(self, settings: ServiceSettings, sockets: Sockets) -> None:
        self.settings, self._links = settings, settings.followed_links
        self.stopping = False  # Answers that never end, such as event streams, watch this.
        self.estimates = Estimates(sockets, self._links)
        self._ingests = {link: Control(sockets, link, "ingest") for link in self._links}
        self._workers = {link: Control(sockets, link, "worker") for link in self._links}

    async def status(self) -> Status:
        return explain(await asyncio.gather(*map(self._reports, self._links)), self.settings.stale_after_s)

    async def ask(self, stream: str, verb: Verb, body: bytes = b"") -> bytes:
        """Return the JSON with which the stream's worker answers."""
        worker = self._workers[await self._link_of(stream)]
        try:
            return await worker.ask(verb, stream, body)
        except HTTPException as error:
            if error.status_code == HTTPStatus.NOT_FOUND:
                raise not_found(stream, await self.status()) from None
            raise

    async def forget(self, stream: str) -> None:
        """Make every pair that knows the stream forget it: it may have moved from one to another."""
        pairs = await asyncio.gather(*map(self._reports, self._links))
        knowing = [pair.link for pair in pairs if stream in map(parent_stream, pair.streams)]
        saved = [json.loads(await self._workers[link].ask(Verb.FORGET, stream)) for link in knowing or self._links]
        cached = stream in map(parent_stream, self.estimates.newest)
        self.estimates.forget(stream)
        if not (knowing or cached or any(saved)):
            raise not_found(stream, explain(pairs, self.settings.stale_after_s))

    async def _link_of(self, stream: str) -> Link:
        if len(self._links) == 1:
            return self._links[0]
        if arrival := self.estimates.newest.get(stream):
            return arrival.link
        status = await self.status()
        if stream not in status.streams:
            raise not_found(stream, status)
        return Link(status.streams[stream].link)

    async def _reports(self, link: Link) -> Reports:
        ingest, worker = await asyncio.gather(
            _report(self._ingests[link], IngestReport), _report(self._workers[link], WorkerReport)
        )
        return Reports(link, ingest, worker)


async def _report(control: Control, model: type[Report]) -> Report | None:
    try:
        return model.model_validate_json(await control.ask(Verb.STATUS))
    except HTTPException:
        return None


def not_found(stream: str, status: Status) -> HTTPException:
    if stream in status.streams:
        detail = f"Stream {stream} has no estimate yet. {status.streams[stream].advice}"
    elif status.streams:
        detail = f"There is no stream {stream}. The streams are {', '.join(status.streams)}."
    else:
        detail = f"There is no stream {stream}. {status.advice}"
    return HTTPException(HTTPStatus.NOT_FOUND, detail)


def fleet_of(request: Request) -> Fleet:
    fleet: Fleet = request.state.fleet
    return fleet
