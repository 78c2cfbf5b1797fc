"""Measures what open pages cost: the sustained ingest rate with five of them, over that with none.

    python scripts/page_cost.py [--seconds 10] [--rounds 5]

A 64-element stream is sent flat out, and spells with and without pages alternate. The browser runs on this machine,
so with few cores its own drawing counts against the service.
"""

import contextlib
import statistics
import sys
import time
from pathlib import Path

import psutil
import typer

sys.path.insert(0, str(Path(__file__).parents[1]))

from doastream.clients.bench.children import child, private_service
from doastream.clients.bench.load import radio_blocks
from doastream.clients.sender import Sender
from tests.browser import launched
from tests.running import eventually

STREAM, PAGES, LEAST_RATIO = "radio", 5, 0.9
SETTLE_S = 3  # Starting and closing a browser is not what is measured.


def flood(_, endpoint):
    with Sender(endpoint) as sender:
        for block in radio_blocks(STREAM):
            sender.send_block(block)


@contextlib.contextmanager
def open_pages(service):
    with launched("chromium") as browser, contextlib.ExitStack() as windows:
        handles = []
        for _ in range(PAGES):
            windows.enter_context(browser.opened(f"http://{service.http}/#{STREAM}", (1440, 900)))
            browser.wait_for("#sources .measurement")
            handles.append(browser.driver.current_window_handle)
        yield
        for handle in handles:
            browser.driver.switch_to.window(handle)
            assert not browser.texts(".stale"), "a page did not keep up"


def spell(service, seconds):
    """Return the MS/s received, and the cores used by the API and the worker, and by the browser."""
    time.sleep(SETTLE_S)
    family = psutil.Process().children(recursive=True)
    answering = [each for each in service.process.children() if each.cmdline()[-1] in ("api", "worker")]
    browsing = [each for each in family if "chrom" in each.name() and each.status() != psutil.STATUS_ZOMBIE]

    def totals():
        received = service.client.get("/v1/status").json()["streams"][STREAM]["snapshots_received"]
        busy_s = [sum(sum(each.cpu_times()[:2]) for each in group) for group in (answering, browsing)]
        return time.perf_counter(), [received / 1e6, *busy_s]

    start_s, before = totals()
    time.sleep(seconds)
    end_s, after = totals()
    return [(late - early) / (end_s - start_s) for early, late in zip(before, after, strict=True)]


def main(seconds: float = 10, rounds: int = 5):
    ratios = []
    with private_service() as service, child(flood, service.ingest):
        eventually(lambda: service.client.get(f"/v1/streams/{STREAM}/doa").is_success, 120)
        for _ in range(rounds):
            alone = spell(service, seconds)
            with open_pages(service):
                watched = spell(service, seconds)
            ratios.append(watched[0] / alone[0])
            print(
                f"{alone[0]:.2f} MS/s alone, {watched[0]:.2f} with {PAGES} pages. Cores: API and worker "
                f"{alone[1]:.3f}, then {watched[1]:.3f}; browser {watched[2]:.3f}",
                flush=True,
            )
    print(f"Median ratio {statistics.median(ratios):.3f}; it must be over {LEAST_RATIO}")
    raise typer.Exit(int(statistics.median(ratios) <= LEAST_RATIO))


if __name__ == "__main__":
    typer.run(main)
