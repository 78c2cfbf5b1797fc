"""A multi-channel receiver, through SoapySDR."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from doastream.clients.bridges.outbox import Outbox
from doastream.clients.bridges.relay import RETRY_S, SILENCE_S, RadioLost, Relay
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
START_DELAY_NS = 200_000_000
RETRY_READ_S = 0.001  # A driver may fail at once, without waiting for the timeout.
# Drivers scale their floats to ±1, where an 8-bit converter stops one step short. The binding cannot ask for the
# number of bits, and a finer converter that gets this far is within 0.07 dB of its own limit.
FULL_SCALE = 127 / 128

_NOTHING_YET = 0, SoapySDR.SOAPY_SDR_TIMEOUT
_SAMPLES_LOST = SoapySDR.SOAPY_SDR_OVERFLOW, SoapySDR.SOAPY_SDR_CORRUPTION
_ADVICE = {
    SoapySDR.SOAPY_SDR_OVERFLOW: "lower the sample rate",
    SoapySDR.SOAPY_SDR_CORRUPTION: "packets are damaged or the channels cannot be aligned, so check the link, and "
    "that the channels share one clock and time source",
}


@dataclass(frozen=True)
class Receiver:
    device: str  # SoapySDR's arguments, such as "driver=uhd,serial=31A".
    channels: Sequence[int] | None  # None: all.
    sample_rate_hz: float
    center_frequency_hz: float
    gain_db: float | None = None
    antenna: str | None = None


def receive(relay: Relay, receiver: Receiver) -> NoReturn:
    """Open the device and forward its samples until it fails, then raise RadioLost."""
    rx = SoapySDR.SOAPY_SDR_RX
    try:
        with ExitStack() as undo:
            device = SoapySDR.Device(receiver.device)
            undo.callback(device.close)
            channels = _tune(device, receiver)
            handle = device.setupStream(rx, SoapySDR.SOAPY_SDR_CF32, channels)
            undo.callback(device.closeStream, handle)
            # A device takes the nearest values that it can make, and the bearings depend on those.
            rate_hz, frequency_hz = device.getSampleRate(rx, channels[0]), device.getFrequency(rx, channels[0])
            outbox = Outbox(relay, positive(rate_hz), positive(frequency_hz), FULL_SCALE)
            relay.description = f"channels {channels} at {rate_hz / 1e6:g} MS/s and {frequency_hz / 1e6:g} MHz"
            relay.tell("opened the device; most radios have new phases now, and need calibrating")
            _stream(device, handle, len(channels), outbox, relay)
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


def _stream(device: Any, handle: Any, elements: int, outbox: Outbox, relay: Relay) -> NoReturn:
    """Restart the stream when it fails, which leaves the tuning alone. Give up if a restart brings no samples."""
    restarted = False
    while True:
        _start(device, handle)
        first_index = outbox.timeline.sample_index
        try:
            failure = _read(device, handle, elements, outbox, relay, interrupted=restarted)
        finally:
            device.deactivateStream(handle)
        if restarted and outbox.timeline.sample_index == first_index:
            raise RadioLost(failure)
        relay.trouble(f"{failure}; starting the stream again")
        restarted = True
        time.sleep(RETRY_S)


def _start(device: Any, handle: Any) -> None:
    """Start at a set time where the device can: a USRP refuses to start several channels in any other way."""
    if device.hasHardwareTime():
        start_ns = device.getHardwareTime() + START_DELAY_NS
        if device.activateStream(handle, SoapySDR.SOAPY_SDR_HAS_TIME, start_ns) == 0:
            return
    if code := device.activateStream(handle):
        raise RadioLost(f"the stream did not start ({SoapySDR.errToStr(code)})")


def _read(device: Any, handle: Any, elements: int, outbox: Outbox, relay: Relay, *, interrupted: bool) -> str:
    """Forward samples until the stream breaks or gives none for too long, and return what went wrong."""
    buffers = np.empty((elements, READ_SNAPSHOTS), CF32)
    rows, errors, failing_since = list(buffers), Counter[int](), None
    while True:
        result = device.readStream(handle, rows, READ_SNAPSHOTS, timeoutUs=TIMEOUT_US)
        if (code := result.ret) > 0:
            timed = result.flags & SoapySDR.SOAPY_SDR_HAS_TIME
            if lost := outbox.timeline.stamp(result.timeNs) if timed else 0:
                relay.count("snapshots that the radio lost", lost)
            elif (interrupted or errors) and outbox.timeline.sample_index:
                relay.count("gaps that the radio's clock does not measure, each counted as one lost snapshot")
                outbox.timeline.skip_unknown()
            outbox.add(buffers[:, :code].T.copy())
            errors.clear()
            interrupted, failing_since = False, None
            continue
        outbox.flush()
        if code not in _NOTHING_YET:
            relay.count(f"reads that failed with {SoapySDR.errToStr(code)}")
            if code not in _SAMPLES_LOST:
                return f"reading failed ({SoapySDR.errToStr(code)})"
            errors[code] += 1
        if failing_since is None:
            failing_since = time.monotonic()
        elif time.monotonic() - failing_since < SILENCE_S:
            time.sleep(RETRY_READ_S)
        else:
            causes = (f"only {SoapySDR.errToStr(code)}: {_ADVICE[code]}" for code, _ in errors.most_common(1))
            return ", ".join([f"no samples for {SILENCE_S:g} s", *causes])
