"""IQ in a WAV file, whose audio channels are I0, Q0, I1, Q1 and so on.

Its header understates where the samples end past 4 GiB, and when its recorder crashed.
"""

import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording, Segment
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import CF32, CI16, SampleType, as_complex
from doastream.clients.files.samples import Samples, interleaved, stored

FASTEST_AUDIO_HZ = 768_000
_PROBES, _PROBE_SNAPSHOTS, _PROBE_PAIRS = 8, 2048, 8
_LEAST_REALNESS = 0.7  # Below 1, for echoes and microphones that differ.
_SAMPLE_TYPES = {"PCM_U8": "cu8", "PCM_16": "ci16_le", "PCM_32": "ci32_le", "FLOAT": "cf32_le", "DOUBLE": "cf64_le"}
_WRAP_BYTES = 1 << 32
_MAX_CHUNKS = 1000  # Before the samples.
_MAX_TRAILING_CHUNK_BYTES = 16 << 20
_CHUNK_NAME = re.compile(rb"[A-Za-z0-9_ ]{4}")


def read_wav(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    try:
        import soundfile
    except ImportError as error:
        raise ValueError("WAV files need the files extra: pip install soundfile") from error
    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it is damaged or not a WAV file ({error.error_string})") from error
    elements, real = info.channels // 2, "bearings need complex IQ, which real channels such as microphones' are not"
    if info.channels % 2 or (alone and options.elements == info.channels):
        raise ValueError(f"IQ needs two audio channels for each element, and it has {info.channels} in all; {real}")
    region, notes = sample_bytes(Region.of_file(path)) or (None, [])
    if region and notes:  # libsndfile goes by the header.
        samples = _in_place(region, info.subtype, elements)
    else:
        component, item = ("int16", CI16) if info.subtype in ("PCM_16", "PCM_U8") else ("float32", CF32)

        def read(start: int, stop: int) -> NDArray[Any]:
            audio: NDArray[Any] = soundfile.read(path, start=start, stop=stop, dtype=component)[0]
            return audio.view(item)

        samples = Samples(elements, info.frames, read)
    # One stereo file for each element is how SDR programs record, and no way to record microphones.
    like_audio = elements > 1 and info.samplerate <= FASTEST_AUDIO_HZ
    if like_audio and options.elements is None and samples.snapshots and _may_be_real(samples):
        raise ValueError(
            f"its {info.channels} audio channels may be real signals, or pairs of I and Q. "
            f"If they are pairs, give --elements {elements if alone else 'with their number in all the files'}; {real}"
        )
    segment = Segment(samples, sample_rate_hz=float(info.samplerate))
    return [Recording(path.name, f"WAV ({info.subtype_info}), taken as I0, Q0, I1, Q1...", [segment], notes)]


def _may_be_real(samples: Samples) -> bool:
    """Return whether a line of real channels could have given these pairs.

    With IQ, one pair correlates with the next pair's conjugate and not with that pair itself. Real channels whose phase
    steps by p give cos(2p) for the first at no lag, and |cos p| for the second at its best lag. So the sum below is at
    least 1, as it is for silence, which shows nothing.
    """
    count = min(samples.snapshots, _PROBE_SNAPSHOTS)
    starts = np.linspace(0, samples.snapshots - count, _PROBES, dtype=int).tolist()
    probes = np.array([as_complex(samples.read(start, start + count))[:, :_PROBE_PAIRS] for start in starts], complex)
    probes = np.nan_to_num(probes, posinf=0, neginf=0)
    probes -= probes.mean(axis=1, keepdims=True)
    later = np.fft.fft(probes[..., 1:], 2 * count, axis=1)
    proper, improper = (
        np.fft.ifft((later * np.fft.fft(earlier, 2 * count, axis=1).conj()).sum(axis=0), axis=0)
        for earlier in (probes[..., :-1], probes[..., :-1].conj())
    )
    realness = 2 * abs(improper).max(axis=0).sum() + max(-proper[0].real.sum(), 0)
    return bool(realness >= _LEAST_REALNESS * abs(proper).max(axis=0).sum())


def _in_place(region: Region, subtype: str, elements: int) -> Samples:
    if subtype == "PCM_24":
        return stored(region, 6, _decode_24_bits, elements, stretch=1)
    if subtype not in _SAMPLE_TYPES:
        raise ValueError("its header has the wrong size; mend it: sox --ignore-length IN.wav OUT.wav")
    return interleaved(region, SampleType.named(_SAMPLE_TYPES[subtype]), elements)


def _decode_24_bits(raw: NDArray[np.uint8]) -> NDArray[Any]:
    widened = np.pad(raw.reshape(len(raw), -1, 3), ((0, 0), (0, 0), (1, 0)))
    return SampleType.named("ci32_le").decode(widened.reshape(len(raw), -1))


@dataclass(frozen=True)
class _Container:
    first_chunk: int
    chunk_header: struct.Struct  # The name and the size.
    counted_header_bytes: int  # How much of that header the size includes.
    alignment: int


_RIFF = _Container(12, struct.Struct("<4sI"), 0, 2)
_CONTAINERS = {b"RIFF": _RIFF, b"RF64": _RIFF, b"riff": _Container(40, struct.Struct("<4s12xQ"), 24, 8)}


def sample_bytes(file: Region) -> tuple[Region, list[str]] | None:
    """Return the samples of a RIFF, RF64 or Wave64 file, with a note if its header says otherwise."""
    magic = file.part(0, 4).read()
    if not (container := _CONTAINERS.get(magic)) or not (found := _data_chunk(file, container)):
        return None
    rest, stated = found
    if magic == b"RF64":
        stated = int.from_bytes(file.part(28, 8).read(), "little")
    if stated > rest.size:
        return rest, ["truncated: it is shorter than its header says; its whole snapshots are read"]
    wraps = (rest.size - stated) // _WRAP_BYTES if magic == b"RIFF" else 0
    size = stated + wraps * _WRAP_BYTES
    if not _ends_samples(rest.part(size + -size % container.alignment), container):
        return rest, ["truncated, or never closed by its recorder: the snapshots up to the file's end are read"]
    return rest.part(0, size), ["its header's size has wrapped round at 4 GiB; all of it is read"] * bool(wraps)


def _data_chunk(file: Region, container: _Container) -> tuple[Region, int] | None:
    """Return all that follows the data chunk's header, and the size that it states."""
    rest, header = file.part(container.first_chunk), container.chunk_header
    for _ in range(_MAX_CHUNKS):
        if rest.size < header.size:
            break
        name, size = header.unpack(rest.part(0, header.size).read())
        rest, size = rest.part(header.size), max(size - container.counted_header_bytes, 0)
        if name == b"data":
            return rest, size
        rest = rest.part(size + -size % container.alignment)
    return None


def _ends_samples(after: Region, container: _Container) -> bool:
    """Return whether these bytes are nothing, another chunk or an ID3 tag, and so not more samples."""
    opening = after.part(0, container.chunk_header.size).read()
    if len(opening) < container.chunk_header.size:
        return True
    name, size = container.chunk_header.unpack(opening)
    if name.startswith((b"ID3", b"TAG")):
        return after.size < _MAX_TRAILING_CHUNK_BYTES
    return bool(_CHUNK_NAME.fullmatch(name)) and size < _MAX_TRAILING_CHUNK_BYTES
