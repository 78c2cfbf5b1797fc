"""The service's settings, from flags, DOASTREAM_* variables and a TOML file, in that order of priority."""

import os
import re
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_state_path
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from doastream.service import addresses
from doastream.service.addresses import Link, reachable, split_address
from doastream.service.messages.rejection import first_problem
from doastream.service.pipeline.settings import (
    FILES,
    PipelineSettings,
    Positions,
    StreamSettings,
    check_names,
    displaced_by,
)
from doastream.service.process_settings import ApiSettings, IngestSettings, PairSettings, SharedSettings, WorkerSettings

MAX_TOML_BYTES = 2**20


def _check_endpoint(endpoint: str) -> None:
    if endpoint.startswith("tcp://"):
        split_address(endpoint)
    elif not endpoint.startswith("ipc://"):
        raise ValueError(f"expected tcp://HOST:PORT or ipc://PATH, such as {addresses.INGEST}, got {endpoint!r}")


class ProcessSettings(BaseModel, SharedSettings, PairSettings, IngestSettings, WorkerSettings, ApiSettings):
    """Everything but how the streams are processed."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("ingest", "publish", "tap", "link", "follow")
    @classmethod
    def _check_endpoints(cls, given: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        for endpoint in [given] if isinstance(given, str) else given or ():
            _check_endpoint(endpoint)
        return given

    @field_validator("http")
    @classmethod
    def _spell_http(cls, address: str) -> str:
        return addresses.join_address(*split_address(address.removeprefix("http://").removesuffix("/")))

    @field_validator("token")
    @classmethod
    def _check_token(cls, token: str | None) -> str | None:
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise ValueError("expected printable ASCII without spaces, as an HTTP header carries it")
        return token

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        return ((name, value) for name, value in super().__repr_args__() if name != "token")


class ServiceSettings(ProcessSettings):
    pipeline: PipelineSettings = PipelineSettings()

    if TYPE_CHECKING:  # The checker's plugin does not see the fields of plain base classes.

        def __init__(self, **settings: Any) -> None: ...

    def for_stream(self, stream: str) -> StreamSettings:
        return self.pipeline.for_stream(stream)

    @property
    def url(self) -> str:
        return f"http://{reachable(self.http)}"

    @property
    def own_link(self) -> Link:
        return Link(self.link or f"ipc://{tempfile.gettempdir()}/doastream-{os.getuid()}")

    @property
    def followed_links(self) -> list[Link]:
        """The API follows its own link if it has one or was given no other."""
        own = [self.own_link] if self.link or not self.follow else []
        return list(dict.fromkeys(own + [Link(address) for address in self.follow]))

    @property
    def state_folder(self) -> Path | None:
        """By default each ingest address has its own, so that two services never share a stream's coupling."""
        name = self.ingest.rpartition(":")[2].strip("/").replace("/", "-")
        return (self.state_dir or user_state_path("doastream") / name) if self.save_state else None


def load_settings(config: Path | None = None, **flags: Any) -> ServiceSettings:
    """Merge the three sources. A flag that is None was not given. Raises a one-line ValueError or OSError."""
    given = _override(_read_environment(), {name: value for name, value in flags.items() if value is not None})
    named_config = given.pop("config", None)
    if config := config or named_config:
        config = Path(config)
        in_file = read_toml(config)
        try:
            return _build(in_file, given, config.parent)
        except ValueError:
            _build(in_file, {}, config.parent, f"{config}: ")  # If the mistake is in the file, this names the file.
            raise
    return _build({}, given, Path())


def _read_environment() -> dict[str, Any]:
    from pydantic_settings import BaseSettings, EnvSettingsSource  # Slow to import, and no child needs it.

    class Variables(BaseSettings, ProcessSettings, StreamSettings):  # type: ignore[misc]
        config: Path | None = None
        calibration: Path | None = None  # type: ignore[assignment]
        # As text, which may be a pair or the name of a file.
        spacing: str | None = None  # type: ignore[assignment]
        spacing_m: str | None = None  # type: ignore[assignment]
        positions_wavelengths: Positions | Path | None = None  # type: ignore[assignment]
        positions_m: Positions | Path | None = None  # type: ignore[assignment]

    return EnvSettingsSource(Variables, env_prefix="DOASTREAM_", env_ignore_empty=True)()


def _build(in_file: dict[str, Any], given: dict[str, Any], folder: Path, place: str = "") -> ServiceSettings:
    merged = _override(_anchor_paths(in_file, folder), _anchor_paths(given, Path()))
    tables = merged.pop("streams", {})
    if not (isinstance(tables, dict) and all(isinstance(table, dict) for table in tables.values())):
        raise ValueError(f"{place}each stream's settings go in a table of their own, such as [streams.roof]")
    own = {name: merged.pop(name) for name in ProcessSettings.model_fields if name in merged}
    for_all = {name: merged[name] for name in given if name in merged}
    try:
        check_names(merged, [*ProcessSettings.model_fields, *StreamSettings.model_fields, "streams"])
        streams = {name: _override(table, for_all) for name, table in tables.items()}
        return ServiceSettings(**own, pipeline=PipelineSettings.from_tables(merged, streams, folder))
    except ValueError as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else str(error)
        raise ValueError(place + problem) from None


def _anchor_paths(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    paths = [name for name in ("state_dir", "keys", *FILES) if isinstance(table.get(name), str | Path)]
    # Path.expanduser would raise RuntimeError for an unknown user.
    return table | {name: folder.absolute() / os.path.expanduser(table[name]) for name in paths}  # noqa: PTH111


def _override(table: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    replaced = displaced_by(given)
    return {name: value for name, value in table.items() if name not in replaced} | given


def read_toml(path: Path) -> dict[str, Any]:
    """Return its tables, or raise a one-line error that names the file."""
    with path.open("rb") as file:
        content = file.read(MAX_TOML_BYTES + 1)
    if len(content) > MAX_TOML_BYTES:
        raise ValueError(f"{path} is too large: expected a TOML file of at most {MAX_TOML_BYTES} bytes")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
