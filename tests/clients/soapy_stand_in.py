"""A stand-in for the SoapySDR module, whose devices play a script of short reads, errors and jumps in time."""

from types import SimpleNamespace

import numpy as np

SOAPY_SDR_RX, SOAPY_SDR_CF32, SOAPY_SDR_HAS_TIME = 1, "CF32", 4
SOAPY_SDR_TIMEOUT, SOAPY_SDR_STREAM_ERROR, SOAPY_SDR_CORRUPTION, SOAPY_SDR_OVERFLOW = -1, -2, -3, -4

scripts = []  # One for each opening: None for no device, or a list of error codes and (samples, time in ns or None).
opened = []


def errToStr(code):
    return {-1: "TIMEOUT", -2: "STREAM_ERROR", -3: "CORRUPTION", -4: "OVERFLOW"}.get(code, "UNKNOWN")


class Device:
    def __init__(self, arguments):
        self.script = scripts.pop(0)
        if self.script is None:
            raise RuntimeError("SoapySDR::Device::make() no match")
        self.timed = any(isinstance(step, tuple) and step[1] is not None for step in self.script)
        self.calls, self.rates, self.frequencies, self.gains, self.automatic = [], {}, {}, {}, {}
        self.steps = iter(self.script)
        opened.append(self)

    def getNumChannels(self, direction):
        return 4

    def setSampleRate(self, direction, channel, rate):
        self.rates[channel] = round(rate, -3)

    def getSampleRate(self, direction, channel):
        return self.rates[channel]

    def setFrequency(self, direction, channel, frequency):
        self.frequencies[channel] = frequency

    def getFrequency(self, direction, channel):
        return self.frequencies[channel]

    def hasGainMode(self, direction, channel):
        return True

    def setGainMode(self, direction, channel, automatic):
        self.automatic[channel] = automatic

    def setGain(self, direction, channel, gain):
        self.gains[channel] = gain

    def hasHardwareTime(self):
        return self.timed

    def getHardwareTime(self):
        return 10**9

    def setupStream(self, direction, form, channels):
        assert (direction, form) == (SOAPY_SDR_RX, SOAPY_SDR_CF32)
        return channels

    def activateStream(self, stream, flags=0, timeNs=0):
        in_future = flags & SOAPY_SDR_HAS_TIME and timeNs > self.getHardwareTime()
        return 0 if bool(in_future) == self.timed else SOAPY_SDR_STREAM_ERROR  # As a multi-channel USRP does.

    def readStream(self, stream, buffers, count, flags=0, timeoutUs=100000):
        step = next(self.steps, SOAPY_SDR_TIMEOUT)
        if isinstance(step, int):
            return SimpleNamespace(ret=step, flags=0, timeNs=0)
        samples, time_ns = step
        for channel, buffer in zip(stream, buffers, strict=True):
            assert (buffer.dtype, buffer.flags.contiguous, len(buffer) >= count) == (np.complex64, True, True)
            buffer[: samples.shape[1]] = samples[channel]
        return SimpleNamespace(ret=samples.shape[1], flags=0 if time_ns is None else 4, timeNs=time_ns or 0)

    def deactivateStream(self, stream):
        self.calls.append("deactivate")

    def closeStream(self, stream):
        self.calls.append("close stream")

    def close(self):
        self.calls.append("close")
