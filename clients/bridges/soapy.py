"""A multi-channel receiver, through SoapySDR."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from doastream.clients.bridges.outbox import Outbox, Send
from doastream.clients.bridges.reconnect import RadioLost, tell
from doastream.clients.files.sample_types import CF32
from doastream.clients.files.timeline import positive
from doastream.dsp.array import MIN_ELEMENTS

try:
    import SoapySDR
except ImportError as error:
    raise ImportError(
        "SoapySDR's Python binding is missing: `apt install python3-soapysdr`, and make the environment with "
        "`/usr/bin/python3 -m venv --system-site-packages`"
    ) from error

READ_SNAPSHOTS = 8192
TIMEOUT_US = 100_000
MAX_TIMEOUTS = 50  # In a row, before the device is opened afresh.
START_DELAY_NS = 200_000_000


@dataclass(frozen=True)
class Receiver:
    device: str  # SoapySDR's arguments, such as "driver=uhd,serial=31A".
    channels: Sequence[int] | None  # None: all.
    sample_rate_hz: float
    center_frequency_hz: float
    gain_db: float | None = None
    antenna: str | None = None


def receive(send: Send, stream: str, receiver: Receiver) -> NoReturn:
    """Open the device and forward its samples until it fails, then raise RadioLost."""
    rx = SoapySDR.SOAPY_SDR_RX
    try:
        with ExitStack() as undo:
            device = SoapySDR.Device(receiver.device)
            undo.callback(device.close)
            channels = _tune(device, receiver)
            handle = device.setupStream(rx, SoapySDR.SOAPY_SDR_CF32, channels)
            undo.callback(device.closeStream, handle)
            _start(device, handle)
            undo.callback(device.deactivateStream, handle)
            # A device takes the nearest values that it can make, and the bearings depend on those.
            rate_hz, frequency_hz = device.getSampleRate(rx, channels[0]), device.getFrequency(rx, channels[0])
            tell(
                "receiving channels %s at %g MS/s and %g MHz; most radios have new phases now, and need calibrating",
                *(channels, rate_hz / 1e6, frequency_hz / 1e6),
            )
            outbox = Outbox(send, stream, positive(rate_hz), positive(frequency_hz))
            undo.callback(outbox.flush)
            _read(device, handle, len(channels), outbox)
    except RuntimeError as error:  # How the binding passes on whatever a driver throws.
        raise RadioLost(str(error)) from error


def _tune(device: Any, receiver: Receiver) -> list[int]:
    rx = SoapySDR.SOAPY_SDR_RX
    present = range(device.getNumChannels(rx))
    channels = list(receiver.channels or present)
    if len(set(channels) & set(present)) < max(len(channels), MIN_ELEMENTS):
        raise ValueError(
            f"bearings need {MIN_ELEMENTS} or more different channels of one device; "
            f"this one has {len(present)}, numbered from 0, and --channels is {channels}"
        )
    for channel in channels:
        if receiver.antenna is not None:
            if receiver.antenna not in (antennas := device.listAntennas(rx, channel)):
                raise ValueError(
                    f"channel {channel} has no port {receiver.antenna!r}; give --antenna one of {antennas}"
                )
            device.setAntenna(rx, channel, receiver.antenna)
        device.setSampleRate(rx, channel, receiver.sample_rate_hz)
        device.setFrequency(rx, channel, receiver.center_frequency_hz)
        if device.hasGainMode(rx, channel):
            device.setGainMode(rx, channel, False)  # Automatic gain would move each channel by itself.
        if receiver.gain_db is not None:
            device.setGain(rx, channel, receiver.gain_db)
    return channels


def _start(device: Any, handle: Any) -> None:
    """Start at a set time where the device can: a USRP refuses to start several channels in any other way."""
    if device.hasHardwareTime():
        start_ns = device.getHardwareTime() + START_DELAY_NS
        if device.activateStream(handle, SoapySDR.SOAPY_SDR_HAS_TIME, start_ns) == 0:
            return
    if code := device.activateStream(handle):
        raise RadioLost(f"the stream did not start ({SoapySDR.errToStr(code)})")


def _read(device: Any, handle: Any, elements: int, outbox: Outbox) -> NoReturn:
    buffers = np.empty((elements, READ_SNAPSHOTS), CF32)
    rows, timeouts, overflowed = list(buffers), 0, False
    while timeouts < MAX_TIMEOUTS:
        result = device.readStream(handle, rows, READ_SNAPSHOTS, timeoutUs=TIMEOUT_US)
        if result.ret > 0:
            timed = result.flags & SoapySDR.SOAPY_SDR_HAS_TIME
            lost = outbox.timeline.stamp(result.timeNs) if timed else 0
            if lost:
                tell("the radio overflowed and lost %d snapshots; lower the sample rate", lost)
            elif overflowed:
                tell("the radio overflowed; its clock does not say by how much, so it counts as one lost snapshot")
                outbox.timeline.skip_unknown()
            outbox.add(buffers[:, : result.ret].T.copy())
            timeouts, overflowed = 0, False
        elif result.ret in (SoapySDR.SOAPY_SDR_OVERFLOW, SoapySDR.SOAPY_SDR_CORRUPTION):
            overflowed = True
        elif result.ret in (0, SoapySDR.SOAPY_SDR_TIMEOUT):
            outbox.flush()
            timeouts += 1
        else:
            raise RadioLost(f"reading failed ({SoapySDR.errToStr(result.ret)})")
    raise RadioLost(f"no samples for {MAX_TIMEOUTS * TIMEOUT_US / 1e6:g} s")
