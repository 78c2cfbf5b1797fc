"""What the OpenAPI document needs beyond what FastAPI can see."""

from typing import Any

import msgspec
from fastapi import FastAPI

from doastream.service.api.guard import GUARDED
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.messages.status import AgedEstimate

(ESTIMATE_SCHEMA, AGED_ESTIMATE_SCHEMA), _STRUCTS = msgspec.json.schema_components(
    [EstimateMessage, AgedEstimate], ref_template="#/components/schemas/{name}"
)


def answers(media_type: str, **content: object) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: content}}}


def complete_document(app: FastAPI, *, token: bool) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"]["schemas"] |= _STRUCTS
        if token:
            _declare_token(document)
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _declare_token(document: dict[str, Any]) -> None:
    """Give /docs its Authorize button. The guard does the checking, because no route can forget to use it."""
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [{"token": []}] if path.startswith(GUARDED) else []
