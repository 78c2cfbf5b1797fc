"""JSON for the messages that go with every block: headers and estimates.

They are msgspec's structs, where the rest are pydantic's models, which would add a seventh to the service's delay.
"""

import functools
from typing import Any

import msgspec
import numpy as np


def plain(value: Any) -> Any:
    """Return a NumPy scalar as Python's own, and anything else as it is."""
    return value.item() if isinstance(value, np.generic) else value


to_json = msgspec.json.Encoder(enc_hook=np.generic.item).encode


@functools.cache
def decoder_for(schema: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(schema, strict=False)
