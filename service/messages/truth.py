"""What a simulator or a survey knows to be true, for the page to draw beside the estimates."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Angle = Annotated[float, Field(ge=-180, le=180)]
Elevation = Annotated[float, Field(ge=-90, le=90)]


class TruthPoint(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    time_ns: int = Field(0, ge=0, lt=2**63, description="Unix capture time.")
    angles_deg: list[Angle] = Field(max_length=256, description="Of the sources that are on the air.")
    elevations_deg: list[Elevation] = Field([], max_length=256, description="One for each angle, or none.")
    coupling: list[tuple[float, float]] = Field([], max_length=256, description="Each tap as (re, im), from the 1.")

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.elevations_deg) not in (0, len(self.angles_deg)):
            raise ValueError(f"expected {len(self.angles_deg)} elevations or none, got {len(self.elevations_deg)}")
        return self


class Truth(BaseModel):
    """Angles move linearly from point to point. The first and the last point hold before and after them."""

    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"points": [{"angles_deg": [-11.3, 20.0]}]}]}
    )

    points: list[TruthPoint] = Field(max_length=5000, description="Empty if no truth is known.")
