"""`doastream bench`: what this machine can do."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option


class Part(StrEnum):
    ESTIMATOR = "estimator"
    SCALING = "scaling"
    CAPACITY = "capacity"
    SERVICE = "service"
    RECORDING = "recording"
    START_UP = "start-up"


def bench(
    parts: Annotated[
        list[Part] | None, Argument(metavar="[PART]...", help=f"Any of {', '.join(Part)}; all unless given.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Only check that it runs. The figures mean little.")] = False,
) -> None:
    """Time this machine beside tuned MUSIC and bare loops."""
    from threadpoolctl import threadpool_limits

    from doastream.clients.bench.capacity import capacity
    from doastream.clients.bench.estimator import against_music, scaling
    from doastream.clients.bench.recording import recording
    from doastream.clients.bench.report import machine
    from doastream.clients.bench.service import running_service
    from doastream.clients.bench.start_up import start_up

    measures = {
        Part.ESTIMATOR: against_music,
        Part.SCALING: scaling,
        Part.CAPACITY: capacity,
        Part.SERVICE: running_service,
        Part.RECORDING: recording,
        Part.START_UP: start_up,
    }
    print(f"Measured by `doastream bench{' --quick' * quick}` on {machine()}.\n", flush=True)
    with threadpool_limits(1):
        for part in parts or Part:
            for section in measures[part](quick):
                print(section.markdown(), flush=True)
