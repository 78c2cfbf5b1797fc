"""Why ingest turns a message away."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from pydantic import ValidationError


class Reason(StrEnum):
    FRAMES = "frames"
    STREAM_ID = "stream_id"
    HEADER = "header"
    VERSION = "version"
    SIZE = "size"
    TOO_LARGE = "too_large"
    NON_FINITE = "non_finite"
    TOO_FAINT = "too_faint"
    REAL_SAMPLES = "real_samples"
    NOT_A_COVARIANCE = "not_a_covariance"
    TOO_MANY_STREAMS = "too_many_streams"
    SETTINGS = "settings"
    OVERLOAD = "overload"
    INTERNAL = "internal"


class Rejected(ValueError):
    """A message that cannot be used. The text names the cause and what was expected."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def __str__(self) -> str:
        return self.detail


@contextmanager
def rejected_as(reason: Reason, stream: str) -> Iterator[None]:
    """Turn a check's ValueError into a rejection."""
    try:
        yield
    except ValueError as error:
        raise Rejected(reason, f"stream {stream}: {error}") from None


def first_problem(error: ValidationError) -> str:
    """Return one line that names the first bad field and what is wrong with it."""
    problem = error.errors(include_url=False)[0]
    field, text = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    return f"{field}: {text}" if field else text
