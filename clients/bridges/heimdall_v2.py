"""The data server of KrakenSDR's second generation: a stream of packets that state no index, time or rate."""

import math
import struct
import time
from dataclasses import dataclass
from typing import NoReturn

from doastream.clients.bridges.relay import RadioLost, Relay
from doastream.clients.bridges.tcp_link import TcpLink
from doastream.clients.files.readers.kraken import MAX_CHANNELS
from doastream.clients.files.recording import Segment
from doastream.clients.files.sample_types import SampleType
from doastream.clients.files.samples import in_memory
from doastream.clients.files.timeline import positive
from doastream.dsp.array import MIN_ELEMENTS

PORT = 8091
MAGIC = b"MCHQ"
SAMPLE_RATE_HZ = 2.4e6  # Fixed when the firmware is compiled.
MAX_SNAPSHOTS = 1 << 20  # In a packet. The firmware sends 16,384.

# The header describes the moment of sending, and the samples are older, so Kraken's own client waits this long too.
NOISE_SETTLING_S = 0.25
RETUNE_SETTLING_S = 4.0  # Some versions still report the old calibration during the 3 s before they begin a new one.

_FIXED = struct.Struct(">4s7I")
_CU8 = SampleType.named("cu8")
_CONVERGED = 4  # In the low byte of the phase state. Its higher bits are flags.
_STATE_BYTE, _CALIBRATED_BY_HAND, _STALE = 0xFF, 0x100, 0x200


@dataclass(frozen=True)
class Packet:
    """A packet's header. The payload that follows it is channel-major."""

    elements: int
    snapshots: int
    phase_state: int
    noise_source_on: bool
    retuning: bool
    frequencies_hz: tuple[float, ...]
    tuning: tuple[int, bytes]  # The count of retunes, and the frequencies and gains. A change in any moves the phases.

    @classmethod
    def read(cls, link: TcpLink) -> "Packet":
        magic, elements, snapshots, state, noise, retunes, _group, retuning = _FIXED.unpack(link.read(_FIXED.size).data)
        if magic != MAGIC:
            raise RadioLost("a packet does not begin with Kraken's sync word")
        if not (0 < elements <= MAX_CHANNELS and 0 < snapshots <= MAX_SNAPSHOTS):
            raise RadioLost(f"a packet claims {elements} channels of {snapshots:,} samples, outside the limits")
        channels = link.read(8 * elements)  # Each has a frequency and a gain, and these alone are little-endian.
        frequencies_hz = tuple(channels.view("<f4")[::2].tolist())
        tuning = retunes, channels.tobytes()
        return cls(elements, snapshots, state, bool(noise), bool(retuning), frequencies_hz, tuning)

    @property
    def fault(self) -> str | None:
        """Why it gives no bearings, if it does not."""
        other_modes = self.phase_state & ~(_STATE_BYTE | _CALIBRATED_BY_HAND | _STALE)
        if other_modes or self.elements < MIN_ELEMENTS or len(set(self.frequencies_hz)) > 1:
            return "the Kraken's tuners work apart; put it in coherent mode"
        if self.phase_state & _STALE:
            return "the Kraken's calibration is stale; recalibrate it on its own page"
        if self.noise_source_on:
            return "the Kraken's noise source is on"
        if self.phase_state & _STATE_BYTE != _CONVERGED:
            return "the Kraken has not calibrated its phases yet"
        return None


class PacketClock:
    """Estimates from this host's clock how many packets the server dropped, as it does whenever a client is behind.

    The lag is the time that has passed, less the duration of the samples. A queue raises it for a while and a loss
    for good, so only the least lag of each period is judged.
    """

    PERIOD_S = 1.0
    JITTER_S = 0.25  # The firmware's USB buffers hold nearly this much.
    DRIFT = 5e-4  # Several times what two crystals differ by.

    def __init__(self) -> None:
        self._sampled_s = 0.0
        self._usual_lag_s = self._least_lag_s = math.inf
        self._period_start_s: float | None = None

    def dropped(self, arrival_s: float, packet_s: float) -> int:
        """Take a packet's time of arrival and its duration, and return how many more packets are now known lost."""
        self._sampled_s += packet_s
        self._least_lag_s = min(self._least_lag_s, arrival_s - self._sampled_s)
        if self._period_start_s is None:
            self._period_start_s = arrival_s
        if (elapsed_s := arrival_s - self._period_start_s) < self.PERIOD_S:
            return 0
        least_lag_s, self._least_lag_s, self._period_start_s = self._least_lag_s, math.inf, arrival_s
        self._usual_lag_s = min(self._usual_lag_s + self.DRIFT * elapsed_s, least_lag_s)
        missing_s = least_lag_s - self._usual_lag_s
        dropped = round(missing_s / packet_s) if missing_s > self.JITTER_S else 0
        self._sampled_s += dropped * packet_s
        return dropped


def forward_packets(relay: Relay, link: TcpLink, sample_rate_hz: float) -> NoReturn:
    """Forward the calibrated packets until the server goes away, then raise RadioLost."""
    clock, index, settled_index = PacketClock(), 0, 0
    last: Packet | None = None
    while True:
        packet = Packet.read(link)
        payload = link.read(packet.elements * packet.snapshots * _CU8.size)
        if dropped := clock.dropped(time.monotonic(), packet.snapshots / sample_rate_hz):
            relay.count("packets that the Kraken dropped, as estimated by the clock", dropped)
            megabits = packet.elements * _CU8.size * 8 * sample_rate_hz / 1e6
            relay.tell(f"samples are missing; the link and the service must carry {megabits:.0f} Mbit/s without a stop")
            index += dropped * packet.snapshots
        start, index = index, index + packet.snapshots

        retuned = packet.retuning or (last is not None and packet.tuning != last.tuning)
        if retuned or packet.noise_source_on:
            settling_s = RETUNE_SETTLING_S if retuned else NOISE_SETTLING_S
            settled_index = max(settled_index, index + round(settling_s * sample_rate_hz))
        last = packet
        if fault := packet.fault or ("the Kraken settles" if start < settled_index else None):
            relay.count("uncalibrated packets skipped")
            relay.trouble(f"skipping packets while {fault}")
            relay.pause()
            continue
        samples = in_memory(_CU8.decode(payload.reshape(packet.elements, -1)).T, _CU8.full_scale)
        relay.description = f"{packet.elements} channels at {sample_rate_hz / 1e6:g} MS/s"
        relay.forward(Segment(samples, start, None, sample_rate_hz, positive(packet.frequencies_hz[0])))
