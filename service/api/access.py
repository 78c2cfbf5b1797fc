"""What a command needs to reach this service, so that the page can offer commands that work as typed."""

import contextlib
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from doastream.service.settings import ServiceSettings


class Access(BaseModel):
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
