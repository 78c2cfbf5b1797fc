"""IQ in a WAV file, whose audio channels are I0, Q0, I1, Q1 and so on."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording, Segment
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import CF32, CI16
from doastream.clients.files.samples import Samples


def read_wav(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    try:
        import soundfile
    except ImportError as error:
        raise ValueError('WAV files need soundfile: pip install ".[files]"') from error
    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it is damaged or not a WAV file ({error.error_string})") from error
    if info.channels % 2:
        raise ValueError(f"IQ needs two audio channels for each element, and it has {info.channels}")
    if not info.frames:
        raise ValueError(
            "its header counts no samples; if its recorder was killed, mend it: sox --ignore-length IN.wav OUT.wav"
        )
    component, item = ("int16", CI16) if info.subtype in ("PCM_16", "PCM_U8") else ("float32", CF32)

    def read(start: int, stop: int) -> NDArray[Any]:
        audio: NDArray[Any] = soundfile.read(path, start=start, stop=stop, dtype=component)[0]
        return audio.view(item)

    segment = Segment(Samples(info.channels // 2, info.frames, read), sample_rate_hz=float(info.samplerate))
    notes = ["truncated: it is shorter than its header says; its whole snapshots are read"] if _is_cut(path) else []
    return [Recording(path.name, f"WAV ({info.subtype_info}), taken as I0, Q0, I1, Q1...", [segment], notes)]


def _is_cut(path: Path) -> bool:
    region = Region.of_file(path)
    opening = region.part(0, 28).read()
    stated_size = {b"RIFF": opening[4:8], b"RF64": opening[20:28]}.get(opening[:4], b"")
    return int.from_bytes(stated_size, "little") + 8 > region.size
