"""The fields of SigMF's metadata that reading needs."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from doastream.clients.files.region import Region

MAX_METADATA_BYTES = 256 << 20
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Count = Annotated[int, Field(ge=0, lt=2**62)]


class _Fields(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, frozen=True)


class Document(_Fields):
    @classmethod
    def parse(cls, region: Region) -> Self:
        if region.size > MAX_METADATA_BYTES:
            raise ValueError(f"its metadata is larger than the limit of {MAX_METADATA_BYTES >> 20} MiB")
        try:
            return cls.model_validate(json.loads(region.read()))
        except ValidationError as error:
            fault = error.errors()[0]
            place = " ".join(map(str, fault["loc"])) or "the top level"
            raise ValueError(f"its metadata is not valid SigMF at {place}: {fault['msg']}") from error
        except (ValueError, RecursionError) as error:
            raise ValueError(f"its metadata is not JSON in UTF-8: {error}") from error


class Position(_Fields):
    point_m: tuple[float, float, float] | None = Field(None, alias="point")


class Global(_Fields):
    datatype: str = Field(alias="core:datatype")
    channels: int = Field(1, alias="core:num_channels", ge=1)
    sample_rate_hz: float | None = Field(None, alias="core:sample_rate")
    offset: Count = Field(0, alias="core:offset")
    dataset: str | None = Field(None, alias="core:dataset")
    trailing_bytes: Count = Field(0, alias="core:trailing_bytes")
    metadata_only: bool = Field(False, alias="core:metadata_only")
    format_version: Literal[1] = Field(1, alias="doastream:v")
    spacing_m: float | None = Field(None, alias="doastream:spacing_m")
    first_element: Count | None = Field(None, alias="spatial:channel_index")
    geometry: list[Position] | None = Field(None, alias="spatial:element_geometry")


class Capture(_Fields):
    start: Count = Field(0, alias="core:sample_start")
    global_index: Count | None = Field(None, alias="core:global_index")
    header_bytes: Count = Field(0, alias="core:header_bytes")
    center_frequency_hz: float | None = Field(None, alias="core:frequency")
    time_ns: int | None = Field(None, alias="core:datetime")
    geometry: list[Position] | None = Field(None, alias="spatial:element_geometry")
    phase_offset_deg: float = Field(0.0, alias="spatial:phase_offset")
    calibration: Any = Field(None, alias="spatial:calibration")
    full_scale: float | None = Field(None, alias="doastream:full_scale", gt=0)
    follows_end: bool | None = Field(None, alias="doastream:follows_end")

    @field_validator("time_ns", mode="before")
    @classmethod
    def _to_nanoseconds(cls, text: Any) -> int | None:
        if text is None:
            return None
        moment = datetime.fromisoformat(str(text).strip())
        whole = moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC)
        fraction = re.search(r"[.,](\d{1,9})", str(text))  # A datetime stops at microseconds.
        return (whole - UNIX_EPOCH) // timedelta(seconds=1) * 10**9 + int(fraction[1].ljust(9, "0") if fraction else 0)


class Metadata(Document):
    whole: Global = Field(alias="global")
    captures: list[Capture] = []


class _Stream(_Fields):
    name: str


class _Collection(_Fields):
    streams: list[_Stream | tuple[str, str]] = Field(alias="core:streams", min_length=1)
    geometry: list[Position] | None = Field(None, alias="spatial:element_geometry")


class Collection(Document):
    collection: _Collection

    @property
    def names(self) -> list[str]:
        return [stream.name if isinstance(stream, _Stream) else stream[0] for stream in self.collection.streams]
