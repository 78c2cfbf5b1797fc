"""A progress bar over blocks."""

from collections.abc import Iterable, Iterator

from rich.progress import Progress

from doastream.clients.output.tables import plain_console
from doastream.service.messages.block import Block


def with_progress(blocks: Iterable[Block], total_snapshots: int | None, *, hidden: bool = False) -> Iterator[Block]:
    """Yield the blocks while a bar, on standard error and only on a terminal, counts their snapshots."""
    console = plain_console(stderr=True)
    disable = hidden or not console.is_interactive
    with Progress(console=console, transient=True, redirect_stdout=False, disable=disable) as progress:
        task = progress.add_task("", total=total_snapshots)
        for block in blocks:
            yield block
            progress.advance(task, block.snapshots)
