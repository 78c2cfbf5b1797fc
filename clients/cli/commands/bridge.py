"""`doastream bridge`: a live radio's samples, forwarded to the service until Ctrl-C."""

import math
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from doastream.clients.cli.options import SendOptions, Wait, with_option_groups
from doastream.clients.cli.stream_options import ArrayOptions
from doastream.clients.files.options import parse_frequency, parse_sample_rate

if TYPE_CHECKING:
    from doastream.clients.bridges.relay import Relay

app = Typer(help="Forward a live radio to the service.", rich_markup_mode=None)


@dataclass(frozen=True)
class BridgeOptions(SendOptions):
    speed: float = field(default=0, init=False)  # The radio sets the pace.
    wait_s: Wait = math.inf
    stream: Annotated[str, Option(metavar="ID", help="The stream's id.")] = "radio"

    @contextmanager
    def relay(self, radio: str, array: ArrayOptions) -> Iterator["Relay"]:
        from doastream.clients.bridges.relay import Relay

        signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that the radio is closed, as it is on Ctrl-C.
        describe = array.describing()
        with self.sender(self.stream) as sender:
            yield Relay(lambda block: sender.send_block(describe(block)), sender.stream, radio)


@app.command()
@with_option_groups
def gnuradio(
    endpoint: Annotated[str, Argument(metavar="ENDPOINT", help="The sink's address, such as tcp://127.0.0.1:5600.")],
    elements: Annotated[int, Option(min=2, max=1024, metavar="M", help="The sink's vector length.")],
    array: ArrayOptions,
    sending: BridgeOptions,
    push: Annotated[bool, Option("--push", help="It is a PUSH Sink, not a PUB Sink.")] = False,
    key: Annotated[str | None, Option(metavar="TEXT", help="Take only a PUB Sink's messages with this key.")] = None,
    dtype: Annotated[str, Option(metavar="TYPE", help="The samples' type, as SigMF names it.")] = "cf32_le",
    sample_rate: Annotated[
        float | None, Option(parser=parse_sample_rate, metavar="HZ", help="Overrides the rx_rate tag.")
    ] = None,
    center_frequency: Annotated[
        float | None, Option(parser=parse_frequency, metavar="HZ", help="Holds until an rx_freq tag comes.")
    ] = None,
) -> None:
    """From a GNU Radio ZMQ sink that is fed by Streams to Vector."""
    from doastream.clients.bridges.gnuradio import Flowgraph, listen
    from doastream.clients.files.sample_types import SampleType

    kind = SampleType.named(dtype)
    if push and key:
        raise ValueError("a PUSH Sink has no key; give --push or --key, not both")
    with sending.relay(endpoint, array) as relay:
        flowgraph = Flowgraph(relay, elements, kind, sample_rate, center_frequency)
        relay.keep_connected(partial(listen, flowgraph, endpoint, push=push, key=key or None))


@app.command()
@with_option_groups
def soapy(
    device: Annotated[str, Argument(metavar="DEVICE", help="SoapySDR's device arguments, such as driver=uhd.")],
    sample_rate: Annotated[float, Option(parser=parse_sample_rate, metavar="HZ", help="The sample rate to set.")],
    center_frequency: Annotated[float, Option(parser=parse_frequency, metavar="HZ", help="The frequency to tune to.")],
    array: ArrayOptions,
    sending: BridgeOptions,
    channels: Annotated[str | None, Option(metavar="0,1,...", help="In the antennas' order; else all.")] = None,
    gain: Annotated[float | None, Option(metavar="DB", help="Of every channel; else the driver's default.")] = None,
    antenna: Annotated[str | None, Option(metavar="PORT", help="The port of every channel, such as RX2.")] = None,
) -> None:
    """From a multi-channel SoapySDR device."""
    from doastream.clients.bridges.soapy import Receiver, receive

    if channels is not None and not re.fullmatch(r" *[0-9]+( *, *[0-9]+)* *", channels):
        raise ValueError(f"--channels is a list like 0,1,2,3; got {channels!r}")
    numbers = None if channels is None else [int(number) for number in channels.split(",")]
    receiver = Receiver(device, numbers, sample_rate, center_frequency, gain, antenna)
    with sending.relay(device, array) as relay:
        relay.keep_connected(partial(receive, relay, receiver))


@app.command()
@with_option_groups
def kraken(
    host: Annotated[str, Argument(metavar="HOST", help="The computer that runs the Heimdall firmware.")],
    array: ArrayOptions,
    sending: BridgeOptions,
    port: Annotated[
        int | None, Option(min=1, max=65535, metavar="N", help="Its IQ server's port; else 5000, then 8091.")
    ] = None,
    sample_rate: Annotated[
        float | None,
        Option(parser=parse_sample_rate, metavar="HZ", help="Of a second generation that was not built for 2.4 MS/s."),
    ] = None,
) -> None:
    """From a KrakenSDR of either generation, with its usual circle or any other array."""
    from doastream.clients.bridges.kraken import PORTS, download
    from doastream.clients.files.readers.kraken import UNSTATED_ARRAY

    if host.count(":") == 1 or "/" in host:
        raise ValueError(f"HOST is a name or an address alone, and the port goes in --port; got {host!r}")
    if not (array.array or array.positions_m or array.positions_wavelengths):
        print(f"Note: {UNSTATED_ARRAY}, here or to the service.", file=sys.stderr)
    with sending.relay(host, replace(array, calibrated=array.calibrated is not False)) as relay:
        relay.keep_connected(partial(download, relay, host, [port] if port else PORTS, sample_rate))
