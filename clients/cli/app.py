"""The commands, gathered under `doastream`."""

from typing import Annotated

import typer

from doastream.clients.cli.commands import bridge
from doastream.clients.cli.commands.bench import bench
from doastream.clients.cli.commands.calibrate import calibrate
from doastream.clients.cli.commands.estimate import estimate
from doastream.clients.cli.commands.evaluate import evaluate
from doastream.clients.cli.commands.record import record, replay
from doastream.clients.cli.commands.serve import api, ingest, keygen, serve, worker
from doastream.clients.cli.commands.simulate import demo, simulate
from doastream.clients.cli.commands.watch import status, subscribe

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
    """Real-time direction of arrival for antenna arrays with unknown coupling. Start with `doastream demo`."""
    if version:
        from importlib import metadata  # Slow to import.

        print(metadata.version("doastream"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
