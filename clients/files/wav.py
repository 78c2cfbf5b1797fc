"""IQ in a WAV file, whose audio channels are I0, Q0, I1, Q1 and so on."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording, Segment
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import CF32, CI16, SampleType
from doastream.clients.files.samples import Samples, interleaved, stored

_MAX_HEADER_BYTES = 1 << 16
_SAMPLE_TYPES = {"PCM_U8": "cu8", "PCM_16": "ci16_le", "PCM_32": "ci32_le", "FLOAT": "cf32_le", "DOUBLE": "cf64_le"}


def read_wav(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    try:
        import soundfile
    except ImportError as error:
        raise ValueError("WAV files need the files extra: pip install soundfile") from error
    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it is damaged or not a WAV file ({error.error_string})") from error
    if info.channels % 2:
        raise ValueError(f"IQ needs two audio channels for each element, and it has {info.channels}")
    region, notes = Region.of_file(path), []
    if unclosed := _unclosed_samples(region):
        samples = _in_place(unclosed, info.subtype, info.channels // 2)
        notes = ["truncated: its recorder never closed it; the snapshots up to the file's end are read"]
    else:
        component, item = ("int16", CI16) if info.subtype in ("PCM_16", "PCM_U8") else ("float32", CF32)

        def read(start: int, stop: int) -> NDArray[Any]:
            audio: NDArray[Any] = soundfile.read(path, start=start, stop=stop, dtype=component)[0]
            return audio.view(item)

        samples = Samples(info.channels // 2, info.frames, read)
        if _stated_size(region.part(0, 28).read()) > region.size:
            notes = ["truncated: it is shorter than its header says; its whole snapshots are read"]
    segment = Segment(samples, sample_rate_hz=float(info.samplerate))
    return [Recording(path.name, f"WAV ({info.subtype_info}), taken as I0, Q0, I1, Q1...", [segment], notes)]


def _unclosed_samples(region: Region) -> Region | None:
    """Return all that follows the data chunk's header, if that still counts no samples. libsndfile would give none."""
    opening, start = region.part(0, _MAX_HEADER_BYTES).read(), 12
    while opening[:4] in (b"RIFF", b"RF64") and start + 8 <= len(opening):
        name, size = struct.unpack_from("<4sI", opening, start)
        if name == b"data":
            counted = int.from_bytes(opening[28:36], "little") if opening[:4] == b"RF64" else size
            closed = counted or (_stated_size(opening) == region.size)  # Other chunks may follow an empty one.
            return None if closed else region.part(start + 8)
        start += 8 + size + size % 2
    return None


def _in_place(region: Region, subtype: str, elements: int) -> Samples:
    if subtype == "PCM_24":
        return stored(region, 6, _decode_24_bits, elements, stretch=1)
    if subtype not in _SAMPLE_TYPES:
        raise ValueError("its recorder never closed it; mend it: sox --ignore-length IN.wav OUT.wav")
    return interleaved(region, SampleType.named(_SAMPLE_TYPES[subtype]), elements)


def _decode_24_bits(raw: NDArray[np.uint8]) -> NDArray[Any]:
    widened = np.pad(raw.reshape(len(raw), -1, 3), ((0, 0), (0, 0), (1, 0)))
    return SampleType.named("ci32_le").decode(widened.reshape(len(raw), -1))


def _stated_size(opening: bytes) -> int:
    return int.from_bytes({b"RIFF": opening[4:8], b"RF64": opening[20:28]}.get(opening[:4], b""), "little") + 8
