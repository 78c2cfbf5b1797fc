"""`doastream simulate`: a simulated radio."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from doastream.clients.commands.option_groups import with_option_groups
from doastream.clients.commands.send_options import SendOptions


@with_option_groups
def simulate(
    sending: SendOptions,
    scene_file: Annotated[
        Path | None, Argument(metavar="[SCENE.toml]", help="The scene; without one, the demo's.")
    ] = None,
    stream: Annotated[str, Option(metavar="ID", help="The stream's id.")] = "sim",
    duration_s: Annotated[
        float | None, Option("--duration", metavar="SECONDS", help="Stop after this much signal.")
    ] = None,
    elements: Annotated[int | None, Option(metavar="M", help="In place of the scene's.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="In place of the scene's.")] = None,
) -> None:
    """Send a simulated scene to a service, as a radio would."""
    from doastream.clients.output.progress import with_progress
    from doastream.clients.pacing import block_snapshots, paced
    from doastream.clients.scenes import DEMO_SCENE, describe, duration_snapshots, load_scene, scene_blocks
    from doastream.dsp.simulation import Simulator

    scene = load_scene(scene_file or DEMO_SCENE)
    scene = dataclasses.replace(
        scene, elements=scene.elements if elements is None else elements, seed=scene.seed if seed is None else seed
    )
    simulator, total = Simulator(scene), duration_snapshots(scene, duration_s)
    print(describe(scene), file=sys.stderr)
    with sending.sender(stream) as sender:
        print(f"Sending stream {stream} to {sending.to}. Ctrl-C stops it.", file=sys.stderr)
        size = block_snapshots(scene.elements, scene.sample_rate_hz, sending.speed)
        for block in with_progress(paced(scene_blocks(simulator, stream, size, total), sending.speed), total):
            sender.send_block(block)
    print(f"Sent {simulator.sample_index:,} snapshots.", file=sys.stderr)
