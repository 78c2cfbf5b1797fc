"""`doastream keygen`."""

from pathlib import Path
from typing import Annotated

import typer


def keygen(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path("keys"),
    client: Annotated[str, typer.Option(help="The client's name. Run again with another to add a client.")] = "client",
) -> None:
    """Make the keys that let ZeroMQ cross a network safely."""
    from doastream.service.keys import generate

    service_folder, client_folder = generate(folder, client)
    print(f"Give the service:                 --keys {service_folder}")
    print(f"Give each sender and subscriber:  --keys {client_folder}")
    print("Both folders hold a secret key. Copy them only over a safe channel.")
