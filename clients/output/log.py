"""Estimates as JSON Lines or CSV, on standard output or in a file."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from doastream.service.messages.codec import to_json
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.messages.estimate_csv import EstimateCsv

Log = Callable[[EstimateMessage], object]


@contextlib.contextmanager
def open_log(path: Path | None, form: str | None) -> Iterator[Log]:
    """Give the function that logs an estimate. Each line is flushed, so that a reader or a crash finds it whole."""
    if path is None:
        yield _writer(sys.stdout, form)
        return
    try:
        file = path.open("x", encoding="utf-8", newline="")
    except FileExistsError:
        raise FileExistsError(f"{path} exists; remove it, or give --output another name") from None
    with file:
        start = None
        try:
            write = _writer(file, form)
            start = file.tell()
            yield write
        except BaseException:
            if file.tell() == start:  # An empty log would only stand in the way of the corrected command.
                path.unlink()
            raise


def _writer(file: TextIO, form: str | None) -> Log:
    if form is None:
        return lambda estimate: None
    table = EstimateCsv(file) if form == "csv" else None

    def write(estimate: EstimateMessage) -> None:
        if table:
            table.write(estimate)
        else:
            file.write(to_json(estimate).decode() + "\n")
        file.flush()

    return write
