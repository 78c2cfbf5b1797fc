"""`doastream subscribe`: a service's estimates, for people or for programs."""

import sys
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Annotated

from typer import Option

from doastream.clients.commands.option_groups import with_option_groups
from doastream.clients.commands.output_options import OutputOptions
from doastream.clients.commands.send_options import Keys, Wait
from doastream.service.addresses import PUBLISH


@with_option_groups
def subscribe(
    writing: OutputOptions,
    endpoint: Annotated[str, Option("--from", metavar="ENDPOINT", help="The service's publishing socket.")] = PUBLISH,
    stream: Annotated[str | None, Option(metavar="ID", help="Only this stream and its sub-bands.")] = None,
    count: Annotated[int | None, Option(min=1, metavar="N", help="Stop after this many estimates.")] = None,
    wait_s: Wait = 20.0,
    keys: Keys = None,
) -> None:
    """Print a service's estimates as they come."""
    from doastream.clients.output.live import live_view
    from doastream.clients.output.log import open_log
    from doastream.clients.output.newest import Newest
    from doastream.clients.subscriber import Subscriber

    newest = Newest()
    view = nullcontext(None) if writing.takes_stdout else live_view(lambda: newest.view(subscriber.connected))
    with (
        open_log(writing.output, writing.form) as log,
        Subscriber(endpoint, stream, wait_s=wait_s, keys=keys) as subscriber,
        view as refresh,
    ):
        print(f"Subscribed to {stream or 'all streams'} at {endpoint}. Ctrl-C stops it.", file=sys.stderr)
        connected = True
        try:
            while newest.received != count:
                if estimate := subscriber.receive(0.25):
                    log(estimate)
                    newest.add(estimate)
                if connected != subscriber.connected:  # A new service counts afresh, so no jump would show this.
                    connected = not connected
                    news = "is back" if connected else "has gone, so estimates may be missed"
                    print(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} The service {news}.", file=sys.stderr)
                if refresh:
                    refresh()
        finally:
            if newest.missed:
                print(
                    f"{newest.missed:,} windows never came; `doastream status` counts those skipped.", file=sys.stderr
                )
