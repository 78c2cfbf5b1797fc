"""A TOML file that a user typed."""

import tomllib
from pathlib import Path
from typing import Any

MAX_TOML_BYTES = 2**20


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
