"""Independent jobs on Dask: local processes, or the user's own cluster."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 10
# Dask's default hands freed memory back to the system so eagerly that the grid methods take 1.7 times as long.
KEEP_FREED_MEMORY = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


def spread(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    in_order: bool = True,
) -> Iterator[Result]:
    """Yield `function(item)` for each item: in the items' order, or else as each is ready.

    Without a `scheduler` this starts `workers` single-threaded processes, by default one for each core, and stops
    them afterwards. An exception in `function` is raised here.
    """
    if scheduler and workers:
        raise ValueError("--workers starts local processes and --scheduler uses a cluster's own; give only one")
    if not items:
        return
    try:
        import dask.config
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster, as_completed
    except ImportError as error:
        raise ImportError("running jobs in parallel needs the evaluate extra: pip install distributed") from error

    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False))
            if not client.nthreads():
                print(f"Waiting for a worker to join {scheduler}.", file=sys.stderr)
        else:
            stack.enter_context(dask.config.set(KEEP_FREED_MEMORY))
            cluster = LocalCluster(
                n_workers=min(workers or CPU_COUNT, len(items)),
                threads_per_worker=1,
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
            client.run(_ignore_ctrl_c)
        futures = [client.submit(function, item, pure=False, priority=-index) for index, item in enumerate(items)]
        for future in futures if in_order else as_completed(futures, loop=client.loop):
            yield future.result()
            future.release()


def _ignore_ctrl_c() -> None:
    """The terminal signals every local worker too, and each would print a traceback. Their parent stops them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
