"""JSON for the messages that go with every block: headers and estimates.

They are msgspec's structs, where the rest are pydantic's models, which would add a seventh to the service's delay.
"""

import functools
from typing import Any

import msgspec
import numpy as np

to_json = msgspec.json.Encoder(enc_hook=np.generic.item).encode


@functools.cache
def decoder_for(schema: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(schema, strict=False)
