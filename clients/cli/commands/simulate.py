"""`doastream simulate`, a simulated radio, and `demo`, which runs one together with the service."""

import dataclasses
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from doastream.clients.cli.options import SendOptions, with_option_groups
from doastream.service.addresses import HTTP, INGEST, PUBLISH

SceneFile = Annotated[Path | None, Argument(metavar="[SCENE]", help="line, panel, circle or a TOML file; else line.")]


@with_option_groups
def simulate(
    sending: SendOptions,
    scene_file: SceneFile = None,
    stream: Annotated[str, Option(metavar="ID", help="The stream's id.")] = "sim",
    duration_s: Annotated[
        float | None, Option("--duration", metavar="SECONDS", help="Stop after this much signal.")
    ] = None,
    elements: Annotated[int | None, Option(metavar="M", help="In place of the scene's.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="In place of the scene's.")] = None,
) -> None:
    """Send a simulated scene to a service, as a radio would."""
    from doastream.clients.cli.display.tables import with_progress
    from doastream.clients.demo.scenes import DEMO_SCENE, describe, duration_snapshots, load_scene, scene_blocks
    from doastream.clients.transport.pacing import block_snapshots, paced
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


def demo(
    scene_file: SceneFile = None,
    duration_s: Annotated[float | None, Option("--duration", metavar="SECONDS", help="Stop after this long.")] = None,
    ingest: Annotated[str, Option(metavar="ENDPOINT", help="Where the service takes blocks.")] = INGEST,
    publish: Annotated[str, Option(metavar="ENDPOINT", help="Where it publishes estimates.")] = PUBLISH,
    http: Annotated[str, Option(metavar="HOST:PORT", help="Where it serves the page and the API.")] = HTTP,
) -> None:
    """Run the service on a simulated array, beside the truth."""
    from threadpoolctl import threadpool_limits

    from doastream.clients.cli.display.live import live_view
    from doastream.clients.demo.scenes import (
        DEMO_SCENE,
        describe,
        duration_snapshots,
        line_spacing,
        load_scene,
        scene_blocks,
    )
    from doastream.clients.demo.truth import AgainstTruth, showing_truth
    from doastream.clients.sender import Sender
    from doastream.clients.subscriber import Subscriber
    from doastream.clients.transport.pacing import block_snapshots, paced
    from doastream.dsp.simulation import Simulator
    from doastream.service.addresses import reachable
    from doastream.service.pipeline.settings import PipelineSettings, StreamSettings
    from doastream.service.runtime.supervisor import Supervisor
    from doastream.service.settings import ServiceSettings

    scene = load_scene(scene_file or DEMO_SCENE)
    simulator, total = Simulator(scene), duration_snapshots(scene, duration_s)
    # Of the user's own settings only the token applies: their calibration, say, is not of this array.
    pipeline, token = (
        PipelineSettings(defaults=StreamSettings(spacing=line_spacing(scene))),
        os.getenv("DOASTREAM_TOKEN"),
    )
    settings = ServiceSettings(
        ingest=ingest, publish=publish, http=http, token=token or None, save_state=False, pipeline=pipeline
    )
    comparison = AgainstTruth(simulator)
    print(f"Simulating {describe(scene)}", flush=True)
    with (
        Supervisor(settings),
        Subscriber(reachable(publish), "sim") as subscriber,
        Sender(reachable(ingest), "sim") as sender,
        threadpool_limits(1),
    ):
        print(f"Watch it at {settings.url}/ and read the API at {settings.url}/docs. Ctrl-C stops it.\n", flush=True)
        size = block_snapshots(scene.elements, scene.sample_rate_hz, speed=1)
        blocks = showing_truth(scene_blocks(simulator, "sim", size, total), simulator, settings.url)
        with live_view(comparison.view) as refresh:
            for block in paced(blocks, speed=1):
                sender.send_block(block)
                while estimate := subscriber.receive(1 if block.header.end else 0):
                    comparison.add(estimate)
                    refresh()
