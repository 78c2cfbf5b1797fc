"""The `doastream` command. It imports next to nothing until it is ready for Ctrl-C."""

import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from types import FrameType
from typing import Any, NoReturn, TextIO

from doastream.service.printable import printable


def main() -> None:
    """Run a command. A user's mistake gives one line on standard error; any other failure keeps its traceback."""
    # Both unwind, so that children are stopped, files are closed and the terminal gets its cursor back.
    signal.signal(signal.SIGTERM, _stop)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # A shell's background jobs ignore Ctrl-C.
        signal.signal(signal.SIGINT, _stop)
    try:
        with redirect_stdout(EscapedStream(sys.stdout)), redirect_stderr(EscapedStream(sys.stderr)):
            sys.exit(_run())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _stop(number: int, frame: FrameType | None) -> None:
    """Raise, but only between imports: an interrupted import turns the exception into another, or swallows it."""

    def leave(*_: object) -> NoReturn:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    importer = None
    while frame:
        importer = frame.f_back if frame.f_code.co_filename == "<frozen importlib._bootstrap>" else importer
        frame = frame.f_back
    if not importer:
        leave()
    importer.f_trace = leave  # Called before its next line, once tracing is on.
    sys.settrace(lambda *_: None)


def _run() -> int | None:
    from doastream.clients.cli.app import app
    from doastream.clients.cli.errors import one_line

    try:
        status: int | None = app(prog_name="doastream", standalone_mode=False)
    except (ValueError, OSError, ImportError) as error:
        print(f"doastream: {one_line(error)}", file=sys.stderr)
        return 1
    except Exception as error:
        # Typer's usage errors have no public class that is the same in all of its versions.
        if not hasattr(error, "format_message"):
            raise
        path = getattr(getattr(error, "ctx", None), "command_path", "doastream")
        problem = " ".join(error.format_message().split())
        print(f"doastream: {problem}{'.' * (problem[-1:] not in '.?)')} See `{path} --help`.", file=sys.stderr)
        return 2
    return status


class EscapedStream:
    """Standard output or error, through which no file name or sender's text can command the terminal."""

    def __init__(self, stream: TextIO) -> None:
        self.unescaped = stream  # For `plain_console`, which has escape sequences of its own to write.

    def write(self, text: str) -> int:
        return self.unescaped.write(printable(text))

    def flush(self) -> None:
        self.unescaped.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)
