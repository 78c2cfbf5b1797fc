"""What the OpenAPI document needs beyond what FastAPI can see."""

from typing import Any

import msgspec
from fastapi import FastAPI

from doastream.service.api.examples import CALIBRATION, SETTINGS, SETTINGS_PATCHES
from doastream.service.api.guard import GUARDED
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.messages.status import AgedEstimate

JSON = "application/json"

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
        _describe_bodies(document)
        if token:
            _declare_token(document)
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _describe_bodies(document: dict[str, Any]) -> None:
    """Give /docs bodies that the service accepts. Without an example, it fills every field with a placeholder."""

    def body(route: str, method: str) -> Any:
        return document["paths"][f"/v1/streams/{{stream}}/{route}"][method]["requestBody"]["content"][JSON]

    schemas = document["components"]["schemas"]
    schemas["SettingsPatch"] = {
        "title": "SettingsPatch",
        "description": "Any of a stream's settings. Those left out stay as they are, and null restores a default.",
        "type": "object",
        "additionalProperties": False,
        "properties": {name: _patchable(field) for name, field in schemas["StreamSettings"]["properties"].items()},
    }
    schemas["NumberedSettings"]["examples"] = [SETTINGS.model_dump(mode="json")]
    examples = {summary: {"summary": summary, "value": patch} for summary, patch in SETTINGS_PATCHES.items()}
    body("settings", "patch").update(schema={"$ref": "#/components/schemas/SettingsPatch"}, examples=examples)
    body("calibration", "put")["example"] = CALIBRATION.model_dump(mode="json", exclude_none=True)


def _patchable(field: dict[str, Any]) -> dict[str, Any]:
    """Let a field be null, and take away its default."""
    words = {key: field[key] for key in ("title", "description") if key in field}
    kind = {key: value for key, value in field.items() if key not in (*words, "default")}
    return words | (kind if "anyOf" in kind else {"anyOf": [kind, {"type": "null"}]})


def _declare_token(document: dict[str, Any]) -> None:
    """Give /docs its Authorize button. The guard does the checking, because no route can forget to use it."""
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [{"token": []}] if path.startswith(GUARDED) else []
