"""Standard output and error, through which no file name or sender's text can command the terminal."""

from typing import Any, TextIO

from doastream.service.printable import printable


class EscapedStream:
    def __init__(self, stream: TextIO) -> None:
        self.unescaped = stream  # For `plain_console`, which has escape sequences of its own to write.

    def write(self, text: str) -> int:
        return self.unescaped.write(printable(text))

    def flush(self) -> None:
        self.unescaped.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)
