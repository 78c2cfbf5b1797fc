"""What the OpenAPI document needs beyond what FastAPI can see. The schemas make its examples, so none can drift."""

import io
from typing import Any

import msgspec
from fastapi import FastAPI

from doastream.service.api.middleware import GUARDED
from doastream.service.messages.diagnostics import TrackReport, TracksReport
from doastream.service.messages.estimate import Coupling, EstimateMessage, Source
from doastream.service.messages.estimate_csv import EstimateCsv
from doastream.service.messages.status import AgedEstimate
from doastream.service.pipeline.settings import NumberedSettings, StreamSettings
from doastream.service.pipeline.settings.calibration import Calibration

ESTIMATE = EstimateMessage(
    stream="sim",
    seq=812,
    sample_index=207_104,
    snapshots=1024,
    time_ns=1_798_900_000_000_000_000,
    published_ns=1_798_900_000_041_000_000,
    sample_rate_hz=25_600.0,
    spacing_wavelengths=0.5,
    sources=[Source(track_id=3, angle_deg=-11.302, std_deg=0.002, snr_db=5.1)],
    coupling=Coupling(re=[1.0, 0.31], im=[0.0, -0.28], std=[0.0, 0.003]),
    flags=[],
)

TRACKS = TracksReport(
    tracks=[
        TrackReport(track_id=3, angle_deg=-11.3, rate_deg_per_s=0.0, snr_db=5.1, coasting=False, age_s=8.1, silent_s=0),
        TrackReport(track_id=4, angle_deg=20.5, rate_deg_per_s=1.5, snr_db=0.2, coasting=True, age_s=3, silent_s=0.4),
    ]
)

# Somebody will try the first on a live array, so it moves no bearing.
SETTINGS_PATCHES: dict[str, dict[str, object]] = {
    "Hold silent tracks for longer": {"track_hold_s": 5},
    "Describe the array": {"spacing": 0.5, "sector_deg": [-60, 60], "heading_deg": 350},
    "Describe a panel": {"array": "panel:8x8", "spacing": [0.5, 0.7], "tilt_deg": -6},
    "Restore defaults": {
        "array": None,
        "spacing": None,
        "tilt_deg": None,
        "track_hold_s": None,
        "sector_deg": None,
        "heading_deg": None,
    },
}
SETTINGS = NumberedSettings(number=1, settings=StreamSettings(track_hold_s=5))

_SIMULATED_ELEMENTS = 64
CALIBRATION = Calibration(
    v=1,
    name="no correction",
    channels=tuple(range(_SIMULATED_ELEMENTS)),
    gain_db=(0,) * _SIMULATED_ELEMENTS,
    phase_deg=(0,) * _SIMULATED_ELEMENTS,
)
JSON = "application/json"

(ESTIMATE_SCHEMA, AGED_ESTIMATE_SCHEMA), _STRUCTS = msgspec.json.schema_components(
    [EstimateMessage, AgedEstimate], ref_template="#/components/schemas/{name}"
)


def csv_example() -> str:
    text = io.StringIO()
    EstimateCsv(text).write(ESTIMATE)
    return text.getvalue()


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
