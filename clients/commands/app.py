"""The commands, gathered under `doastream`."""

from typing import Annotated

import typer

from doastream.clients.commands import bridge
from doastream.clients.commands.bench import bench
from doastream.clients.commands.calibrate import calibrate
from doastream.clients.commands.demo import demo
from doastream.clients.commands.estimate import estimate
from doastream.clients.commands.evaluate import evaluate
from doastream.clients.commands.keygen import keygen
from doastream.clients.commands.record import record
from doastream.clients.commands.replay import replay
from doastream.clients.commands.serve import api, ingest, serve, worker
from doastream.clients.commands.simulate import simulate
from doastream.clients.commands.status import status
from doastream.clients.commands.subscribe import subscribe

# Plain help, because importing rich's formatter takes longer than everything else that `--help` does.
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

for command in (
    demo,
    estimate,
    serve,
    ingest,
    worker,
    api,
    status,
    subscribe,
    simulate,
    replay,
    record,
    calibrate,
    keygen,
    bench,
    evaluate,
):
    app.command()(command)
app.add_typer(bridge.app, name="bridge")


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Real-time direction of arrival for line arrays with unknown coupling. Start with `doastream demo`."""
    if version:
        from importlib import metadata  # Slow to import.

        print(metadata.version("doastream"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
