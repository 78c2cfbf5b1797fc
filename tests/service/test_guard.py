import asyncio

import httpx
import pytest
from starlette.responses import Response

from doastream.service.api.middleware import MAX_BODY_BYTES, Guard
from doastream.service.settings import ServiceSettings

TOKEN = "0123456789abcdef"
OWN, FOREIGN = "http://127.0.0.1:8000", "http://page.example:8000"


def answer(method, path="/v1/status", headers=None, content=None, **settings):
    """Pass one request through the guard, in this process."""
    transport = httpx.ASGITransport(Guard(Response(), ServiceSettings(**settings)))
    request = httpx.Request(method, OWN + path, headers=headers, content=content)
    return asyncio.run(transport.handle_async_request(request)).status_code


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "localhost:8000", "[::1]:8000", "api:8000"])
def test_programs_and_the_services_own_page_get_through(host):
    assert answer("PATCH", headers={"host": host}) == 200
    assert answer("PATCH", headers={"host": host, "origin": f"http://{host}"}) == 200


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("method", ["PATCH", "PUT", "DELETE", "POST"])
@pytest.mark.parametrize(
    "headers",
    [
        {"origin": FOREIGN},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:3000"},
        {"origin": FOREIGN, "host": "page.example:8000"},  # Its name now points at this machine.
    ],
)
def test_a_foreign_page_changes_nothing(method, headers, trusted):
    assert answer(method, headers=headers, trusted_network=trusted) == 403


def test_a_public_name_needs_a_token_or_a_trusted_network():
    named = {"host": "page.example:8000"}
    assert answer("GET", headers=named) == 403
    assert answer("GET", headers=named, trusted_network=True) == 200
    assert answer("GET", headers=named | {"authorization": f"Bearer {TOKEN}"}, token=TOKEN) == 200


@pytest.mark.parametrize("sent", [b"", b"Bearer", b"Bearer wrong", b"Bearer \xe9", b"Basic " + TOKEN.encode()])
@pytest.mark.parametrize("path", ["/v1/status", "/metrics"])
def test_data_needs_the_token(path, sent):
    assert answer("GET", path, {b"authorization": sent}, token=TOKEN) == 401


@pytest.mark.parametrize("path", ["/", "/docs", "/healthz", "/readyz"])
def test_health_checks_and_pages_need_none(path):
    assert answer("GET", path, token=TOKEN) == 200


def test_a_body_must_be_called_json():
    assert answer("PATCH", content="{}") == 415
    assert answer("PATCH", content="{}", headers={"content-type": "application/json; charset=utf-8"}) == 200


def test_a_large_body_is_refused_unread():
    assert answer("PUT", headers={"content-length": str(MAX_BODY_BYTES + 1)}) == 413
    assert answer("PUT", headers={"transfer-encoding": "chunked"}) == 411
