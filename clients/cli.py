"""The `doastream` command."""

import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from doastream.clients.errors import one_line

# Each module of `commands` and the commands that it holds, in the order of the help.
COMMANDS = {
    "demo": ["demo"],
    "estimate": ["estimate"],
    "serve": ["serve", "ingest", "worker", "api"],
    "status": ["status"],
    "subscribe": ["subscribe"],
    "simulate": ["simulate"],
    "replay": ["replay"],
    "bridge": ["app"],
    "record": ["record"],
    "calibrate": ["calibrate"],
    "keygen": ["keygen"],
    "bench": ["bench"],
    "evaluate": ["evaluate"],
}

# Plain help, because importing rich's formatter takes longer than everything else that `--help` does.
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

for module_name, names in COMMANDS.items():
    module = import_module(f"doastream.clients.commands.{module_name}")
    for command in (getattr(module, name) for name in names):
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module_name)
        else:
            app.command()(command)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Real-time direction of arrival for line arrays with unknown coupling. Start with `doastream demo`."""
    if version:
        print(import_module("importlib.metadata").version("doastream"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main() -> None:
    """Run a command. A user's mistake gives one line on standard error; any other failure keeps its traceback."""
    # Unwind as on Ctrl-C, so that children are stopped, files are closed and the terminal gets its cursor back.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(app(prog_name="doastream", standalone_mode=False))
    except (ValueError, OSError, ImportError) as error:
        print(f"doastream: {one_line(error)}", file=sys.stderr)
        sys.exit(1)
    except Exception as error:
        # Typer's usage errors have no public class that is the same in all of its versions.
        if not hasattr(error, "format_message"):
            raise
        path = getattr(getattr(error, "ctx", None), "command_path", "doastream")
        print(f"doastream: {' '.join(error.format_message().split())} See `{path} --help`.", file=sys.stderr)
        sys.exit(2)
