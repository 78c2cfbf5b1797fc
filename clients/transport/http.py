"""Asks a running service over HTTP."""

import os
from typing import TYPE_CHECKING, Any

import httpx

from doastream.service.addresses import reachable

if TYPE_CHECKING:
    from doastream.service.pipeline.settings import StreamSettings

PATIENCE_S = 15


def request(method: str, address: str, path: str, *, json: object = None) -> Any:
    """Return the answer's JSON. `address` is HOST:PORT or a URL. Any failure is a one-line OSError or ValueError."""
    url = address.rstrip("/") if "://" in address else f"http://{reachable(address)}"
    token = os.environ.get("DOASTREAM_TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        # A proxy from the environment would see the token, and cannot reach this machine's loopback.
        answer = httpx.request(method, url + path, json=json, headers=headers, timeout=PATIENCE_S, trust_env=False)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise OSError(f"no service answers at {url} ({error}): start `doastream serve`, or give --http") from None
    if answer.status_code == httpx.codes.UNAUTHORIZED:
        raise PermissionError(f"the service at {url} wants its token: set DOASTREAM_TOKEN")
    if answer.status_code == httpx.codes.NO_CONTENT:
        return None
    if answer.headers.get("content-type") != "application/json":
        raise OSError(f"{url} answered {answer.status_code} with no JSON, so it may be another program: check --http")
    if answer.is_success:
        return answer.json()
    detail = answer.json().get("detail", answer.reason_phrase)
    if isinstance(detail, list):
        detail = "; ".join(f"{'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}" for problem in detail)
    raise ValueError(detail.removeprefix(": "))


def stream_settings(address: str, stream: str) -> "StreamSettings":
    from doastream.service.pipeline.settings import StreamSettings  # Slow to import, and `status` has no need of it.

    return StreamSettings.model_validate(request("GET", address, f"/v1/streams/{stream}/settings")["settings"])
