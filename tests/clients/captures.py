"""One scene, and writers for the formats it may be saved in. They share no code with the readers."""

import json
import struct
import tarfile

import h5py
import numpy as np
import scipy.io
import scipy.io.wavfile

from doastream.clients.files.formats import open_recording
from doastream.clients.files.options import FileOptions

START_S = 1_700_000_000


def scene(elements=4, snapshots=1500, angle_deg=20.0, seed=0):
    """Return (elements, snapshots) samples of one source, on the int16 grid so that every format holds them exactly."""
    rng = np.random.default_rng(seed)
    signal, *noise = rng.normal(size=(elements + 1, snapshots, 2)) @ [1, 1j]
    steering = np.exp(-1j * np.pi * np.arange(elements) * np.sin(np.deg2rad(angle_deg)))
    return (np.round(3000 * np.outer(steering, signal) + 300 * np.array(noise)) / 32768).astype(np.complex64)


def as_int16(x):
    return (np.ascontiguousarray(x.T).view(np.float32) * 32768).astype("<i2")


def opened(*paths, **options):
    return open_recording(paths, FileOptions(**options))


def joined(blocks):
    """Return the blocks' samples as (elements, snapshots), with a full scale of 1."""
    samples = np.concatenate([block.samples for block in blocks])
    return (samples @ [1, 1j] / 32768 if samples.ndim == 3 else samples).T


def places(blocks):
    return [(block.header.sample_index, block.snapshots, block.header.end) for block in blocks]


def runs(blocks):
    """Return the (start, stop) of each unbroken run of sample indices, however it was cut into blocks."""
    spans = []
    for start, count, _ in places(blocks):
        first = spans.pop()[0] if spans and spans[-1][1] == start else start
        spans.append((first, start + count))
    return spans


def write_sigmf(base, data, datatype="cf32_le", channels=1, captures=({"core:sample_start": 0},), **whole):
    base.with_name(base.name + ".sigmf-data").write_bytes(data if isinstance(data, bytes) else data.tobytes())
    fields = {"core:datatype": datatype, "core:version": "1.2.5", "core:num_channels": channels}
    fields |= {key.replace("__", ":"): value for key, value in whole.items()}
    meta = base.with_name(base.name + ".sigmf-meta")
    meta.write_text(json.dumps({"global": fields, "captures": list(captures), "annotations": []}))
    return meta


def write_archive(path, files):
    with tarfile.open(path, "w") as archive:
        for file in files:
            archive.add(file, f"{file.stem}/{file.name}")
    return path


def write_mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, matrix in variables.items():
            pairs = np.ascontiguousarray(matrix.T, np.complex128).view([("real", "<f8"), ("imag", "<f8")])
            file.create_dataset(name, data=pairs, compression="gzip").attrs["MATLAB_class"] = b"double"
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def pmt(value):
    match value:
        case bool():
            return b"\x00" if value else b"\x01"
        case np.int32():
            return struct.pack(">Bi", 3, value)
        case int():
            return struct.pack(">BQ", 11, value)
        case float():
            return struct.pack(">Bd", 4, value)
        case str():
            return struct.pack(">BH", 2, len(value)) + value.encode()
        case tuple():
            return struct.pack(">BI", 12, len(value)) + b"".join(map(pmt, value))
        case dict():
            return b"".join(b"\x09\x07" + pmt(key) + pmt(item) for key, item in value.items()) + b"\x06"
    return value


def meta_header(x, fraction_s=0.0, closed=True, **extras):
    fixed = {"strt": 149 + len(pmt(extras)), "bytes": x.nbytes * closed, "cplx": True, "type": np.int32(5)}
    fixed |= {"size": np.int32(8 * len(x)), "rx_time": (START_S, fraction_s), "rx_rate": 1e6, "version": np.int32(0)}
    return pmt(fixed) + pmt(extras)


def kraken_frame(x, number, frame_type=0, synchronised=1, noise_source=0, clipped=0):
    elements, snapshots = x.shape
    end_ms = START_S * 1000 + (number + 1) * snapshots // 1000
    header = struct.pack(
        "<II16sIII4xQQQI4xQIIQIII32IIIII768xI",
        *(0x2BF7B95A, frame_type, b"kraken5", 0, elements, 0, 433_000_000, 2_000_000, 1_000_000, snapshots, end_ms),
        *(3 * number, number, 0, 3, 32, clipped, *[280] * 32, 1, synchronised, 6, noise_source, 7),
    )
    return header + x.tobytes()


def save_every_way(folder, x):
    """Return, by name, the files and the options of each way to save `x`. The last file holds the samples."""
    elements, half = len(x), x.shape[1] // 2
    forms = {}

    def path(name, **options):
        forms[name] = [folder / name], options
        return folder / name

    x.T.tofile(path("interleaved.cf32", elements=elements, dtype="cf32_le"))
    x.tofile(path("major.bin", elements=elements, dtype="cf32_le", layout="channel-major"))
    np.save(path("wide.npy"), x)
    np.save(path("transposed.npy", elements=elements), x.T)
    np.save(path("tall.npy", elements=elements), np.ascontiguousarray(x.T, ">c16"))
    np.savez(path("stored.npz"), fs=1e6, iq=x)
    np.savez_compressed(path("packed.npz", variable="iq"), other=2 * x, iq=x)
    scipy.io.savemat(path("wide.mat"), {"fs": 1e6, "note": "text", "rx": x})
    scipy.io.savemat(path("tall.mat", elements=elements), {"rx": x.T.astype(complex)}, do_compression=True)
    write_mat73(path("wide73.mat"), rx=x)
    write_mat73(path("tall73.mat", elements=elements), rx=x.T)
    scipy.io.wavfile.write(path("short.wav"), 10**6, as_int16(x))
    scipy.io.wavfile.write(path("float.wav"), 10**6, np.ascontiguousarray(x.T).view(np.float32))
    halves = x[:, :half], x[:, half : 2 * half]
    headers = [meta_header(part, index * half / 1e6) for index, part in enumerate(halves)]
    path("attached.dat").write_bytes(headers[0] + halves[0].T.tobytes() + headers[1] + halves[1].T.tobytes())
    x.T.tofile(path("detached.dat"))
    (folder / "detached.dat.hdr").write_bytes(b"".join(headers))
    forms["detached.dat"][0].insert(0, folder / "detached.dat.hdr")
    path("frames.iqf").write_bytes(kraken_frame(halves[0], 0) + kraken_frame(halves[1], 1))
    meta = write_sigmf(folder / "plain", x.T, channels=elements, core__sample_rate=1e6)
    forms["plain.sigmf-meta"] = [meta, meta.with_suffix(".sigmf-data")], {}
    write_archive(path("archive.sigmf"), forms["plain.sigmf-meta"][0])
    return forms
