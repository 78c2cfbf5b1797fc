"""A study as its TOML file describes it, and the cases that it asks for."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from doastream.dsp.array import MAX_ELEMENTS, MIN_ELEMENTS
from doastream.dsp.description import ShortForm
from doastream.dsp.geometry import Geometry
from doastream.dsp.methods import check_method
from doastream.dsp.options import Options
from doastream.dsp.simulation import Coupling, Scene, Source

REAL_TIME = "imbsbl"
MAX_TRIALS = 100_000
USUAL_ELEMENTS = 16

Trials = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
OneSetting = Annotated[dict[str, Annotated[list[float], Field(min_length=1, max_length=50)]], Field(max_length=1)]


def check_name(method: str) -> str:
    if method != REAL_TIME:
        check_method(method)
    return method


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Conditions(Table):
    """The array and the sources of a trial. The defaults are those of the paper's section 4.2."""

    elements: int | None = Field(None, ge=MIN_ELEMENTS, le=MAX_ELEMENTS)  # None: a panel's or the positions' count.
    spacing: float | tuple[float, float] = 0.5
    array: str | None = None
    positions_wavelengths: tuple[tuple[float, float, float], ...] | None = None
    polarisations: tuple[int, ...] | None = None
    elevations_deg: tuple[float, ...] = (0.0,)  # One for all the sources, or one for each.
    coupling_model: Literal["banded", "dipoles"] | None = None  # None: as in a scene.
    angles_deg: tuple[float, ...] = Field((-11.3, 3.7), min_length=1)
    separation_deg: float | None = Field(None, gt=0)  # Puts each later source this far past the one before.
    jitter_deg: float = Field(0.0, ge=0)  # Each trial shifts all sources by up to this much.
    snr_db: float = Field(5.0, ge=-100, le=100)
    snapshots: int = Field(100, ge=1, le=100_000)
    coupled: bool = True
    coupling_db: float = Field(-5.0, le=0)  # α of the paper's Eq. 41.
    grid_step_deg: float | None = Field(None, ge=0.1, le=10)

    @property
    def source_angles_deg(self) -> list[float]:
        if self.separation_deg is None:
            return sorted(self.angles_deg)
        return [self.angles_deg[0] + index * self.separation_deg for index in range(len(self.angles_deg))]

    @property
    def source_elevations_deg(self) -> list[float]:
        """In the order of `source_angles_deg`."""
        each = self.elevations_deg * len(self.angles_deg) if len(self.elevations_deg) == 1 else self.elevations_deg
        pairs = list(zip(self.angles_deg, each, strict=True))
        return [elevation_deg for _, elevation_deg in (pairs if self.separation_deg else sorted(pairs))]

    @property
    def geometry(self) -> Geometry:
        return self.scene().geometry

    def scene(self, sources: Sequence[Source] = (), seed: int = 0) -> Scene:
        return Scene(
            tuple(sources),
            cast(int, self.elements),
            self.spacing,
            coupling=Coupling(self.coupling_db, model=self.coupling_model) if self.coupled else Coupling(model="none"),
            seed=seed,
            array=self.array,
            positions_wavelengths=self.positions_wavelengths,
            polarisations=self.polarisations,
        )

    @model_validator(mode="before")
    @classmethod
    def with_usual_size(cls, given: dict[str, Any]) -> dict[str, Any]:
        sized = given.get("positions_wavelengths") or ShortForm.parse(str(given.get("array") or "line")).columns
        return given if sized else {"elements": USUAL_ELEMENTS} | given

    @model_validator(mode="after")
    def sources_can_be_told_apart(self) -> Self:
        angles_deg, geometry = self.source_angles_deg, self.geometry
        if len(self.elevations_deg) not in (1, len(angles_deg)):
            raise ValueError(f"give one elevation, or one for each of the {len(angles_deg)} angles")
        options = Options(sources=len(angles_deg), geometry=geometry)
        options.check_against(geometry.elements)
        places_deg = set(zip(angles_deg, self.source_elevations_deg, strict=True))
        edge_deg = options.sector[1] - self.jitter_deg
        if len(places_deg) < len(angles_deg) or max(map(abs, angles_deg)) >= edge_deg:
            raise ValueError(f"the sources must differ and lie inside ±{edge_deg:g} degrees, got {angles_deg}")
        self.scene([Source(angle_deg, elevation_deg=elevation_deg) for angle_deg, elevation_deg in places_deg])
        if geometry.is_level and len(set(angles_deg)) < len(angles_deg):
            raise ValueError(f"a level array is judged by azimuth, so the angles must differ, got {angles_deg}")
        return self


class Method(Table):
    """A method, and what it is told."""

    name: Annotated[str, AfterValidator(check_name)]
    taps: int | None = None
    count_known: bool = True
    trials: Trials | None = Field(None, exclude=True)  # No part of a stored trial's identity.

    @model_validator(mode="before")
    @classmethod
    def from_bare_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @property
    def label(self) -> str:
        return self.name + f", {self.taps} taps" * bool(self.taps) + ", count unknown" * (not self.count_known)


class Case(Table):
    """All that decides a trial's outcome, but for the trial's number."""

    conditions: Conditions
    method: Method
    seed: int
    keeps_spectrum: bool

    @property
    def key(self) -> str:
        return self.model_dump_json()


class Point(NamedTuple):
    """A case, and its place in a panel."""

    case: Case
    trials: int
    curve: str  # Such as "snapshots = 30", or empty.
    x: float | None


class Panel(Table):
    title: str = ""
    plot: Literal["rmse", "time", "spectrum"] = "rmse"
    methods: list[Method] = Field([], max_length=20)  # Empty: the study's.
    scene: dict[str, Any] = {}
    sweep: OneSetting = {}
    curves: OneSetting = {}

    @model_validator(mode="after")
    def has_an_x_axis(self) -> Self:
        if self.plot == "spectrum" and (self.sweep or self.curves):
            raise ValueError("a spectrum panel shows one scene, so it takes no sweep or curves")
        if self.plot != "spectrum" and not self.sweep:
            raise ValueError("give the setting to vary, such as sweep.snr_db = [0, 10, 20]")
        if self.sweep.keys() & self.curves.keys():
            raise ValueError("sweep and curves must vary different settings")
        return self


class Study(Table):
    title: str = ""
    trials: Trials = 500
    seed: int = Field(0, ge=0)
    methods: list[Method] = Field([Method(name=REAL_TIME)], min_length=1, max_length=20)
    scene: dict[str, Any] = {}
    panels: list[Panel] = Field(min_length=1, max_length=12)

    def points(self, panel: Panel) -> Iterator[Point]:
        for curve in _choices(panel.curves):
            for method in panel.methods or self.methods:
                for step in _choices(panel.sweep):
                    conditions = Conditions.model_validate(self.scene | panel.scene | curve | step)
                    geometry = conditions.geometry
                    Options(taps=method.taps, geometry=geometry).check_against(geometry.elements)
                    if method.name != REAL_TIME:
                        check_method(method.name, geometry)
                    yield Point(
                        Case(conditions=conditions, method=method, seed=self.seed, keeps_spectrum=not panel.sweep),
                        method.trials or self.trials,
                        "".join(f"{name} = {value:g}" for name, value in curve.items()),
                        next(iter(step.values()), None),
                    )


def _choices(setting: dict[str, list[float]]) -> list[dict[str, float]]:
    return [{name: value} for name, values in setting.items() for value in sorted(set(values))] or [{}]
