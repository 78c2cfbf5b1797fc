"""A JSON object read piece by piece, since SigMF's lists of captures and annotations have no bound.

`json` does the parsing, so whatever Python wrote is read. ijson refuses NaN, which annotations often hold.
"""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from doastream.clients.files.region import Region

PIECE_BYTES = 1 << 18
MAX_VALUE_CHARACTERS = 16 << 20
_ENDING_BYTES = 4096
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()


class JsonObject:
    """Each pass over it sees the same text, even while a recorder overwrites the closing brackets to append more."""

    def __init__(self, region: Region) -> None:
        self._body = region.part(0, region.size - _ENDING_BYTES)
        self._ending = region.part(self._body.size).read()
        self._encoding = json.detect_encoding(region.part(0, 4).read())

    def members(self) -> Iterator[tuple[str, Any]]:
        """Yield each name with its value. A list comes as several shorter ones, each under the same name."""
        pieces = (self._body.part(start, PIECE_BYTES).read() for start in range(0, self._body.size, PIECE_BYTES))
        try:
            text = _Text(codecs.iterdecode(chain(pieces, [self._ending]), self._encoding))
            for _ in text.entries("{", "}"):
                name = text.value()
                text.take(":")
                if text.peek() == "[":
                    yield from ((name, text.items()) for _ in text.entries("[", "]"))
                else:
                    yield name, text.value()
            if text.peek():
                raise ValueError("text follows its closing brace")
        except (ValueError, RecursionError) as error:
            raise ValueError(f"its metadata is not JSON in UTF-8: {error}") from error


class _Text:
    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces, self._text, self._at, self._lines_before = pieces, "", 0, 0
        self._one_by_one = False  # Until the next piece is read.

    def peek(self) -> str:
        """Return the next character that is not a space, or "" at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_on():
                return ""
        self._at = found.start()
        return found[0]

    def take(self, *allowed: str) -> str:
        if (character := self.peek()) not in allowed:
            raise self._fault(f"Expecting {' or '.join(map(repr, allowed))}", self._at)
        self._at += 1
        return character

    def entries(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each entry between these brackets, for the caller to read it."""
        self.take(opening)
        if self.peek() != closing:
            yield
        while self.take(",", closing) == ",":
            yield

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not self._read_on():
                    raise self._fault(error.msg, error.pos) from None
            else:
                # A number may go on in the next piece, after as much as "e-".
                if end + 2 < len(self._text) or not self._read_on():
                    self._at = end
                    return value

    def items(self) -> list[Any]:
        """Return a list's next items: all the objects in hand with one call, unless that cut falls inside one."""
        if not self._one_by_one and (end := self._text.rfind("},", self._at) + 1):
            try:
                items: list[Any] = json.loads(f"[{self._text[self._at : end]}]")
            except json.JSONDecodeError:
                self._one_by_one = True
            else:
                self._at = end
                return items
        return [self.value()]

    def _read_on(self) -> bool:
        if len(self._text) - self._at > MAX_VALUE_CHARACTERS:
            raise self._fault(f"A value is broken, or longer than {MAX_VALUE_CHARACTERS:,} characters", self._at)
        if (piece := next(self._pieces, None)) is None:
            return False
        self._lines_before += self._text.count("\n", 0, self._at)
        self._text, self._at, self._one_by_one = self._text[self._at :] + piece, 0, False
        return True

    def _fault(self, problem: str, at: int) -> ValueError:
        line = self._lines_before + self._text.count("\n", 0, at) + 1
        return ValueError(f"{problem}: line {line}")
