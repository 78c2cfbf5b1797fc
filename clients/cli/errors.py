"""A user's mistake as one line of text."""

import sys


def one_line(error: Exception) -> str:
    # Pydantic is slow to import, and only a command that has loaded it can raise its errors.
    pydantic = sys.modules.get("pydantic")
    if pydantic and isinstance(error, pydantic.ValidationError):
        text = "; ".join(
            _field_problem(problem["loc"], problem["type"], problem["msg"]) for problem in error.errors()[:5]
        )
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    else:
        text = str(error)
    return " ".join(text.split())


def _field_problem(location: tuple[int | str, ...], kind: str, message: str) -> str:
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        message = "unknown name; check its spelling and the table that it is under"
    elif kind == "tuple_type":
        message = (
            f"expected a list: values in [ ], or tables that are each headed [[{location[-1] if location else ''}]]"
        )
    message = message.removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
