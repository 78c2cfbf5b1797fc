"""Users' text, made safe for a terminal. A file's name may hold sequences that retitle it, clear it or hide a line."""

import re

# Control characters, the marks that reorder text, and the surrogates that stand for a name's bytes outside UTF-8.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff](?<!\r(?=\n))")


def printable(text: str) -> str:
    """Spell out what a terminal would obey, except tabs and line ends. JSON reads the spelling as the same text."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
