"""Finds a KrakenSDR's IQ server, and tells from its first bytes which generation of the firmware it is."""

import socket
from collections.abc import Sequence
from typing import NoReturn

from doastream.clients.bridges import heimdall_v1, heimdall_v2
from doastream.clients.bridges.relay import RadioLost, Relay
from doastream.clients.bridges.tcp_link import TcpLink
from doastream.clients.files.readers.kraken import SYNC_WORD

PORTS = heimdall_v1.PORT, heimdall_v2.PORT


def download(relay: Relay, host: str, ports: Sequence[int], sample_rate_hz: float | None = None) -> NoReturn:
    """Forward from the first of these ports that has a Kraken, until it goes away. Then raise RadioLost."""
    problems = []
    for port in ports:
        try:
            link = TcpLink(host, port)
        except socket.gaierror as error:
            raise RadioLost(f"the name cannot be found ({error.strerror})") from error
        except OSError as error:
            problems.append(f"port {port}: {error.strerror or error}")
            continue
        with link:
            link.ask(b"streaming")  # The first generation waits for this, and the second never reads it.
            try:
                opening = link.peek(len(SYNC_WORD))
            except RadioLost as error:
                problems.append(f"port {port}: {error}")
                continue
            if opening == SYNC_WORD:
                heimdall_v1.forward_frames(relay, link)
            if opening == heimdall_v2.MAGIC:
                heimdall_v2.forward_packets(relay, link, sample_rate_hz or heimdall_v2.SAMPLE_RATE_HZ)
            problems.append(f"port {port}: what answers does not begin with Kraken's sync word")
    raise RadioLost(
        f"{'; '.join(problems)} (is Heimdall running there? "
        "Its first generation needs out_data_iface_type = eth, and takes only one client)"
    )
