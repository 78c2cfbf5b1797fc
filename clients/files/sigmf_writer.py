"""Writes blocks as SigMF, keeping their gaps, times and tuning."""

import json
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

from doastream.clients.files.sigmf import DATA, META
from doastream.clients.files.sigmf_metadata import UNIX_EPOCH
from doastream.service.messages.block import Block, BlockHeader

_TAIL = b"\n]}\n"
_TIME_ROUNDING_NS = 2


def without_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix in (META, DATA, ".sigmf") else path


def refuse_existing(base: Path) -> None:
    if not base.parent.is_dir():
        raise ValueError(f"the folder {base.parent} does not exist")
    if taken := _taken(base):
        raise ValueError(f"{taken} exists, and is never overwritten; choose another name")


def _taken(base: Path) -> Path | None:
    return next((path for suffix in (META, DATA) if (path := Path(f"{base}{suffix}")).exists()), None)


class SigmfWriter:
    """The files are a valid recording after every block, so a crash loses nothing that was written.

    SigMF has one type, rate and channel count for a recording, so a change of these begins NAME-2, NAME-3 and so on.
    """

    def __init__(self, base: Path) -> None:
        self.written: list[Path] = []
        self.snapshots = 0
        self.snapshots_lost = 0
        self._base = base
        self._files = ExitStack()
        self._capture: BlockHeader | None = None  # The header that began the current capture.
        self._next_index = 0
        self._in_file = 0
        self._ended = False

    def close(self) -> None:
        self._files.close()

    def write(self, block: Block) -> None:
        header = block.header
        if block.snapshots:
            if self._capture is not None and not self._ended:
                self.snapshots_lost += max(header.sample_index - self._next_index, 0)
            if self._capture is None or _layout(header) != _layout(self._capture):
                self._begin_recording(block)
                self._begin_capture(header)
            elif not self._continues(self._capture, header):
                self._begin_capture(header)
            self._data.write(block.samples.data)
            self._data.flush()
            self._in_file += block.snapshots
            self.snapshots += block.snapshots
            self._next_index, self._ended = header.sample_index + block.snapshots, False
        self._ended |= header.end

    def _continues(self, capture: BlockHeader, header: BlockHeader) -> bool:
        if self._ended or header.sample_index != self._next_index:
            return False
        if (header.center_frequency_hz, header.full_scale) != (capture.center_frequency_hz, capture.full_scale):
            return False
        if header.time_ns is None or capture.time_ns is None or header.sample_rate_hz is None:
            return header.time_ns is None
        elapsed_ns = (header.sample_index - capture.sample_index) * 1e9 / header.sample_rate_hz
        return abs(header.time_ns - capture.time_ns - elapsed_ns) <= _TIME_ROUNDING_NS

    def _begin_recording(self, block: Block) -> None:
        self.close()
        base, number = self._base, len(self.written)
        while _taken(base):
            number += 1
            base = Path(f"{self._base}-{max(number, 2)}")
        self._data = self._files.enter_context(Path(f"{base}{DATA}").open("xb"))  # noqa: SIM115
        self._meta = self._files.enter_context(Path(f"{base}{META}").open("xb", buffering=0))  # noqa: SIM115
        self.written.append(Path(f"{base}{META}"))
        self._in_file = 0
        whole = _json(
            {
                "core:version": "1.2.5",
                "core:datatype": block.header.dtype,
                "core:num_channels": block.header.elements,
                "core:sample_rate": block.header.sample_rate_hz,
                "core:recorder": "doastream",
                "core:extensions": [{"name": "doastream", "version": "1.0.0", "optional": True}],
                "doastream:v": 1,
                "doastream:stream": block.stream,
                "doastream:raw": True,  # No calibration, channel map or gate has touched the samples.
            }
        )
        self._meta.write(b'{"global": %s,\n"annotations": [],\n"captures": [%s' % (whole, _TAIL))

    def _begin_capture(self, header: BlockHeader) -> None:
        entry = (b",\n" if self._in_file else b"\n") + _json(
            {
                "core:sample_start": self._in_file,
                "core:global_index": header.sample_index,
                "core:frequency": header.center_frequency_hz,
                "core:datetime": None if header.time_ns is None else _datetime(header.time_ns),
                "doastream:follows_end": self._ended or None,
                "doastream:full_scale": header.full_scale,
            }
        )
        # The room is claimed first, so that a full disk leaves valid JSON.
        if self._meta.write(b" " * len(entry)) != len(entry):
            raise OSError(f"the disk is full; {self.written[-1]} holds what was recorded until now")
        self._meta.seek(-len(entry) - len(_TAIL), 1)
        self._meta.write(entry + _TAIL)
        self._capture = header


def _layout(header: BlockHeader) -> tuple[str, int, float | None]:
    return header.dtype, header.elements, header.sample_rate_hz


def _json(fields: dict[str, Any]) -> bytes:
    return json.dumps({key: value for key, value in fields.items() if value is not None}).encode()


def _datetime(time_ns: int) -> str:
    seconds, nanoseconds = divmod(time_ns, 10**9)
    return f"{UNIX_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09d}Z"
