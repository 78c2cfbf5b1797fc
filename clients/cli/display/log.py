"""Estimates as JSON Lines or CSV, on standard output or in a file."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from doastream.service.durable import append_whole, sync
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.messages.estimate_csv import EstimateCsv
from doastream.service.messages.header import to_json

Log = Callable[[EstimateMessage], object]
Append = Callable[[bytes], object]


@contextlib.contextmanager
def open_log(path: Path | None, form: str | None) -> Iterator[Log]:
    """Give the function that logs an estimate. Each is written at once, and whole or not at all."""
    if form is None:
        yield lambda estimate: None
    elif path is None:
        yield _writer(_to_stdout(), form)
    else:
        try:
            file = path.open("xb", buffering=0)
        except FileExistsError:
            raise FileExistsError(f"{path} exists; remove it, or give --output another name") from None
        with file:
            header_bytes = 0
            try:
                write = _writer(_to_file(file, str(path)), form)
                header_bytes = file.tell()
                yield write
            except BaseException:
                if file.tell() <= header_bytes:  # An empty log would only stand in the way of the corrected command.
                    path.unlink()
                raise
            finally:
                if path.exists():
                    sync(path, path.parent)


def _to_stdout() -> Append:
    try:
        return _to_file(io.FileIO(sys.stdout.fileno(), "w", closefd=False), "standard output")
    except io.UnsupportedOperation:  # A notebook or a test has put an object of its own there.
        return lambda lines: sys.stdout.write(lines.decode())


def _to_file(file: io.FileIO, name: str) -> Append:
    def append(lines: bytes) -> None:
        try:
            append_whole(file, lines)
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror}; the log ends with its last whole estimate", name) from None

    return append


def _writer(append: Append, form: str) -> Log:
    if form == "json":
        return lambda estimate: append(to_json(estimate) + b"\n")
    table = EstimateCsv(rows := io.StringIO())

    def pass_on() -> None:
        lines = rows.getvalue().encode()
        rows.truncate(rows.seek(0))
        append(lines)

    def write(estimate: EstimateMessage) -> None:
        table.write(estimate)
        pass_on()

    pass_on()
    return write
