"""The real API in front of an ingest and a worker that say what a test scripts, whatever the estimator would say."""

import contextlib
import threading
import time

import httpx
import msgspec
import numpy as np
import zmq

from doastream.dsp import Geometry
from doastream.service.addresses import Inner, Link
from doastream.service.api.openapi import ESTIMATE
from doastream.service.messages.diagnostics import ArrayReport
from tests.running import START_S, eventually, free_port, started

START_NS, HOP_NS = 1_800_000_000 * 10**9, 10**7
NEVER = object()  # In place of an answer.


def source(track_id, angle_deg, **fields):
    return msgspec.to_builtins(ESTIMATE.sources[0]) | {"track_id": track_id, "angle_deg": angle_deg} | fields


def coupling(taps=(1, 0.3j), std=0.001, reach_deg=90, **fields):
    taps, stds = np.array(taps, complex), np.array([0] + [std] * (len(taps) - 1))
    sizes, angles_deg = np.maximum(abs(taps), 1e-5), np.arange(-reach_deg, reach_deg + 1)
    gain = abs(2 * np.cos(np.pi * np.outer(np.sin(np.radians(angles_deg)), range(len(taps)))) @ taps - 1)
    arrays = {
        "re": taps.real,
        "im": taps.imag,
        "std": stds,
        "magnitude_db": 20 * np.log10(sizes),
        "magnitude_std_db": 20 * np.log10(1 + stds / sizes),
        "phase_deg": np.angle(taps, deg=True),
        "phase_std_deg": np.degrees(stds / sizes),
        "gain_angles_deg": angles_deg,
        "gain_db": 20 * np.log10(gain),
    }
    rest = {"state": "settled", "model": "banded", "determined": 1, "blind_angles_deg": []}
    misfits = {"condition_number": 2, "misfit": 0.001, "misfit_without_coupling": 0.1}
    return {name: array.tolist() for name, array in arrays.items()} | rest | misfits | fields


def channels(power_db, noise_db=None, excluded=()):
    inputs = list(range(len(power_db)))
    return {
        "channels": inputs,
        "power_db": list(power_db),
        "noise_db": list(noise_db or [0.1 * (channel % 3) for channel in inputs]),
        "excluded": [channel in excluded for channel in inputs],
        "threshold_snr_db": -20,
    }


def array(geometry, shape="line", **fields):
    reach_deg = 90 if shape in ("line", "panel") else 180
    known = {
        "shape": shape,
        "positions_wavelengths": geometry.positions.tolist(),
        "polarisations": geometry.polarisations.tolist(),
        "axes": geometry.axes.tolist(),
        "channels": list(range(geometry.elements)),
        "sector_deg": (-reach_deg, reach_deg),
        "beamwidth_deg": 10,
        "calibrated": True,
        "described_by": "settings",
    }
    unknown = dict.fromkeys(["wavelength_m", "heading_deg", "tilt_deg", "elevation_sector_deg"])
    return ArrayReport(**known | unknown | fields).model_dump()


class ScriptedPair:
    def __init__(self, context):
        self.link, self.http = Link(f"tcp://127.0.0.1:{free_port(len(Inner))}"), f"127.0.0.1:{free_port()}"
        self.client = httpx.Client(base_url=f"http://{self.http}", trust_env=False, timeout=30)
        self.answers = {}  # By stream, then by verb.
        self.started_ns, self.stopped, self.left_waiting = START_NS, threading.Event(), threading.Event()
        self.estimates = context.socket(zmq.XPUB)
        self.estimates.sndhwm = 0
        self.estimates.bind(self.link.endpoint(Inner.ESTIMATES))
        self._controls = [context.socket(zmq.ROUTER) for _ in range(2)]
        for socket, place in zip(self._controls, (Inner.INGEST_CONTROL, Inner.WORKER_CONTROL), strict=True):
            socket.bind(self.link.endpoint(place))

    def url(self, stream):
        return f"http://{self.http}/#{stream}"

    def publish(self, stream, windows, first_hop=0, reports=None, **fields):
        """Publish an estimate for each list of sources, a hop apart, and wait until the API has them."""
        reports = {"coupling": coupling(), "channels": channels([10] * 8), "tracks": {"tracks": []}} | (reports or {})
        reports.setdefault("array", array(Geometry.line(len(reports["channels"]["channels"]))))
        taps = {part: reports["coupling"][part] for part in ("re", "im", "std")}
        common = msgspec.to_builtins(ESTIMATE) | {"stream": stream, "coupling": taps, "noise_db": 0}
        common |= {"array_shape": reports["array"]["shape"]} | fields
        for hop, sources in enumerate(windows, first_hop):
            time_ns = START_NS + hop * HOP_NS
            estimate = common | {"seq": hop, "time_ns": time_ns, "published_ns": time_ns, "sources": sources}
            self.estimates.send_multipart([f"estimates/{stream}/".encode(), msgspec.json.encode(estimate)])
        self.answers = self.answers | {stream: reports}
        eventually(lambda: self.client.get(f"/v1/streams/{stream}/doa").json()["seq"] == estimate["seq"])

    def serve(self):
        while not self.stopped.is_set():
            for socket in zmq.select(self._controls, [], [], 0.05)[0]:
                peer, ticket, verb, stream, _ = socket.recv_multipart()
                answer = (
                    self._status() if verb == b"status" else self.answers.get(stream.decode(), {}).get(verb.decode())
                )
                if answer is NEVER:
                    self.left_waiting.set()
                else:
                    socket.send_multipart([peer, ticket, b"200" if answer else b"404", msgspec.json.encode(answer)])

    def _status(self):
        """Return one report that serves for both processes, in which every stream is live."""
        process = {"ready": True, "pid": 1, "started_ns": self.started_ns, "load": 0, "endpoint": self.link.address}
        ingest = {"senders": 1, "disconnects": 0, "failed_connections": 0, "tap": "", "recording": False}
        rest = {"rejected": {}, "last_rejection": None, "state_dir": None, "state_problems": []}
        live = {"silent_s": 0, "age_s": 0, "sources": 1, "elements": 8, "snapshots_received": time.time_ns() // 10**6}
        return process | ingest | rest | {"streams": dict.fromkeys(self.answers, live)}


@contextlib.contextmanager
def scripted(stale_after_s=3600, **options):
    context = zmq.Context()
    pair = ScriptedPair(context)
    serving = threading.Thread(target=pair.serve)
    serving.start()
    flags = ["--link", pair.link.address, "--http", pair.http, "--stale-after-s", stale_after_s]
    try:
        with started("api", *flags, **options) as pair.api, pair.client:
            assert pair.estimates.poll(1000 * START_S), "the API did not subscribe"
            eventually(lambda: pair.client.get("/readyz").is_success)
            yield pair
    finally:
        pair.stopped.set()
        serving.join()
        context.destroy(linger=0)
