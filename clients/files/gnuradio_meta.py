"""Files from GNU Radio's File Meta Sink: segments, each with a header before it or in NAME.hdr."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from doastream.clients.files import pmt
from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording, Segment, cut_short
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import SampleType
from doastream.clients.files.samples import interleaved
from doastream.clients.files.timeline import TIME_ROUNDING_NS, Timeline, positive

_FIXED_BYTES = 149
_MAX_HEADER_BYTES = 16 << 20
# A dictionary's first entry, whose key may be any of the fixed ones.
_OPENING = re.compile(rb"[\x07\x09]\x07\x02\x00[\x04-\x07](strt|bytes|cplx|type|size|rx_time|rx_rate|version)")
_COMPONENTS = {0: "i1", 1: "<i2", 2: "<i4", 3: "<i4", 5: "<f4", 6: "<f8"}


def _detached_header(path: Path) -> Path:
    return path.with_name(path.name + ".hdr")


def is_gnuradio_meta(path: Path) -> bool:
    """Tell by the header, because the sink gives its files no suffix of their own."""
    headers = _detached_header(path) if _detached_header(path).is_file() else path
    return _starts_with_header(Region.of_file(headers))


def read_gnuradio_meta(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    segments, notes, timeline, frequency_hz = [], list[str](), Timeline(), None
    # Only a radio's own stamp shows an overflow. Without one the sink repeats the last header's time if a tag
    # ended that segment, and advances it if its size did; so after any tag its times run late.
    echoes_ns: list[int] = []
    for header, region in _headed_regions(path, notes):
        kind, elements = _item(header)
        timeline.set_rate(positive(header.get("rx_rate")))
        frequency_hz = positive(header.get("rx_freq")) or frequency_hz
        samples = interleaved(region, kind, elements)
        if (device_ns := pmt.time_ns(header.get("rx_time"))) is not None:
            if all(abs(device_ns - echo_ns) > TIME_ROUNDING_NS for echo_ns in echoes_ns):
                timeline.stamp(device_ns)
            echoes_ns = [device_ns, device_ns + timeline.duration_ns(samples.snapshots)]
        segments.append(
            Segment(samples, timeline.sample_index, timeline.time_ns, timeline.sample_rate_hz, frequency_hz)
        )
        timeline.sample_index += samples.snapshots
    if not segments:
        raise ValueError("it is truncated inside its first header")
    return [Recording(path.name, f"GNU Radio meta file, {kind}", segments, notes)]


def _item(header: dict[str, Any]) -> tuple[SampleType, int]:
    if not header.get("cplx"):
        raise ValueError("its samples are real, and bearings need complex IQ; set the sink's type to complex")
    if header["type"] not in _COMPONENTS:
        raise ValueError(f"its samples have GNU Radio's type {header['type']}, which is not supported")
    kind = SampleType(np.dtype(_COMPONENTS[header["type"]]))
    if header["size"] < kind.size or header["size"] % kind.size:
        raise ValueError(f"it is damaged: items of {header['size']} bytes cannot hold {kind} samples")
    return kind, header["size"] // kind.size


def _headed_regions(path: Path, notes: list[str]) -> Iterator[tuple[dict[str, Any], Region]]:
    """Yield each header, merged with its extras, and the samples that it describes."""
    attached = not _detached_header(path).is_file()
    data = Region.of_file(path)
    headers = data if attached else Region.of_file(_detached_header(path))
    while headers.size >= _FIXED_BYTES:
        header = pmt.PmtReader(headers.part(0, _FIXED_BYTES).read()).dictionary()
        sizes = [header.get(key) for key in ("strt", "bytes", "size", "type")]
        if not all(isinstance(size, int) and size >= 0 for size in sizes) or not (
            _FIXED_BYTES <= header["strt"] <= _MAX_HEADER_BYTES and header["size"]
        ):
            raise ValueError(f"it is damaged: the header at byte {headers.offset:,} is not a File Meta Sink's")
        if header["strt"] > headers.size:
            break
        extras = headers.part(_FIXED_BYTES, header["strt"] - _FIXED_BYTES).read()
        headers = headers.part(header["strt"])
        data = headers if attached else data
        region = data.part(0, header["bytes"])
        if not header["bytes"] and data.size and not _starts_with_header(headers):
            region = data
            notes += [
                "its flowgraph did not close it, so it is read to the end",
                *cut_short(data.size % header["size"]),
            ]
        elif region.size < header["bytes"]:
            notes.append(f"truncated: its last segment lacks {header['bytes'] - region.size:,} bytes")
        yield (pmt.PmtReader(extras).dictionary() if extras else {}) | header, region
        data = data.part(region.size)
        headers = data if attached else headers
    if data.size:
        notes.append(f"truncated: its last {data.size:,} bytes have no whole header, and are left out")


def _starts_with_header(region: Region) -> bool:
    return _OPENING.match(region.part(0, 16).read()) is not None
