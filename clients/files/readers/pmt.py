"""GNU Radio's serialised values (PMTs), which carry stream tags and the headers of meta files."""

import struct
from typing import Any

MAX_DEPTH = 32

_CONSTANTS = {0x00: True, 0x01: False, 0x06: None}
_NUMBERS = {0x03: ">i", 0x04: ">d", 0x05: ">dd", 0x0B: ">Q", 0x0D: ">q"}
_SYMBOL, _PAIR, _VECTOR, _DICT_ENTRY, _UNIFORM_VECTOR, _TUPLE = 0x02, 0x07, 0x08, 0x09, 0x0A, 0x0C
_UNIFORM_ITEM_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)


class PmtReader:
    """Reads values one after another. No length precedes a PMT, so even an unwanted one must be parsed."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._data = data
        self.position = 0

    def take(self, size: int) -> bytes:
        if self.position + size > len(self._data):
            raise ValueError("a GNU Radio header stops short")
        self.position += size
        return bytes(self._data[self.position - size : self.position])

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def value(self, depth: int = 0) -> Any:
        """Return the next value. A dictionary is a list of pairs, as it is in GNU Radio."""
        if depth > MAX_DEPTH:
            raise ValueError(f"a GNU Radio tag is nested more than {MAX_DEPTH} deep")
        (code,) = self.take(1)
        if code in _CONSTANTS:
            return _CONSTANTS[code]
        if code in _NUMBERS:
            numbers = self.unpack(_NUMBERS[code])
            return numbers[0] if len(numbers) == 1 else complex(*numbers)
        if code == _SYMBOL:
            return self.take(*self.unpack(">H")).decode(errors="replace")
        if code in (_TUPLE, _VECTOR):
            return tuple(self.value(depth + 1) for _ in range(*self.unpack(">I")))
        if code in (_PAIR, _DICT_ENTRY):
            chain = [self.value(depth + 1)]
            while self._data[self.position : self.position + 1] in (bytes([_PAIR]), bytes([_DICT_ENTRY])):
                self.position += 1
                chain.append(self.value(depth + 1))
            last = self.value(depth + 1)
            return chain if last is None else [*chain, last]
        if code == _UNIFORM_VECTOR:
            kind, count, padding = self.unpack(">BIB")
            if kind < len(_UNIFORM_ITEM_BYTES):
                return self.take(padding + count * _UNIFORM_ITEM_BYTES[kind])[padding:]
        raise ValueError(f"a GNU Radio header holds the unknown type code {code:#04x}")

    def dictionary(self) -> dict[str, Any]:
        entries = self.value()
        pairs = [entry for entry in entries if isinstance(entry, list)] if isinstance(entries, list) else []
        return {pair[0]: pair[1] for pair in pairs if len(pair) == 2 and isinstance(pair[0], str)}


def time_ns(rx_time: Any) -> int | None:
    """Return the time in an `rx_time` tag, which holds whole seconds and their fraction."""
    match rx_time:
        case (int(seconds), float(fraction)) if abs(fraction) < 2**32:
            return seconds * 10**9 + round(fraction * 1e9)
    return None
