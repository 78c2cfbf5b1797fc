"""Runs the real service through a long stretch of trouble, and checks its accounts, its memory and its bearings.

    python scripts/soak.py [SECONDS]

Eight streams send in real time, with gaps, sender restarts and bad blocks throughout. In the first 40% of the run,
processes are killed at random. Then comes a spell at twice the sustainable rate, for 10%. Nothing is killed after that,
so that a leak has time to show.
"""

import itertools
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import typer

sys.path.insert(0, str(Path(__file__).parents[1]))

from doastream.dsp.simulation import Scene, Simulator, Source
from tests.running import block_frames, eventually, running

PROCESSES = ("ingest", "worker", "api")
STREAMS, HOP, HOPS_PER_S = 8, 256, 100
RECORDED_HOPS = 256  # Simulating would cost more than the service does, so each stream loops over a recording.
FAULT_CHANCE = 0.01
ROUND_S = 2.0
RADIO_BUFFER_S = 0.1
MOST_GROWTH_MB = 10
MOST_DELAY_S = 2.0
HISTORY_FULL_S = 240  # In a shorter run the API may still be filling its history, so its memory is not judged.


class Stream:
    """A sender that keeps its own accounts."""

    def __init__(self, name, rng):
        self.name, self.rng, self.sample_index, self.sent = name, rng, 0, Counter()
        self.overflowed = 0  # Snapshots that came while the last block could not be sent.
        self.angles_deg = np.array([rng.uniform(-55, -5), rng.uniform(5, 55)])
        scene = Scene(sources=tuple(map(Source, self.angles_deg)), elements=64, seed=int(rng.integers(2**31)))
        self.recording = Simulator(scene).read(RECORDED_HOPS * HOP)

    def send(self, socket, hops=1):
        """Send good hops, now and then after a fault."""
        if self.overflowed:
            self.sample_index += self.overflowed
            self.sent.update(snapshots_lost=self.overflowed)
            self.overflowed = 0
        elif self.sample_index and self.rng.random() < FAULT_CHANCE:
            self.rng.choice([self.leave_gap, self.restart, self.send_bad_block])(socket)
        socket.send_multipart(self.frames(hops))
        self.sample_index += hops * HOP
        self.sent.update(snapshots_received=hops * HOP, windows=hops)

    def leave_gap(self, _):
        lost = int(self.rng.integers(1, 5000))
        self.sample_index += lost
        self.sent.update(snapshots_lost=lost)

    def restart(self, _):
        self.sample_index = 0
        self.sent.update(restarts=1)

    def send_bad_block(self, socket):
        name, header, samples = self.frames(1)
        bad = [samples], [name, b"{", samples], [name, header, samples[:-4]], [name, header, b"\xff" * len(samples)]
        socket.send_multipart(bad[self.rng.integers(len(bad))])
        self.sample_index += HOP
        self.sent.update(snapshots_lost=HOP, rejected=1)

    def frames(self, hops):
        start = self.sent["windows"] % (RECORDED_HOPS - hops) * HOP
        snapshots = self.recording[:, start : start + hops * HOP]
        return block_frames(snapshots, self.sample_index, self.name, time_ns=time.time_ns())


class Soak:
    def __init__(self, service, rng):
        self.service, self.rng = service, rng
        self.streams = {f"s{number}": Stream(f"s{number}", rng) for number in range(STREAMS)}
        self.tally, self.states, self.delay_s, self.recoveries_s = Counter(), set(), 0.0, []
        self.answered = {}  # Where each stream's newest window ends.

    def traffic(self, seconds, hops_per_s=STREAMS * HOPS_PER_S, hops_per_block=1):
        """Send to the streams in turn. Like radios, they lose what they cannot send in time. Return the rate sent."""
        start_s, sent = time.monotonic(), 0
        blocks = max(round(seconds * hops_per_s / hops_per_block), STREAMS)
        for number, stream in zip(range(blocks), itertools.cycle(self.streams.values())):
            early_s = start_s + number * hops_per_block / hops_per_s - time.monotonic()
            if early_s < -RADIO_BUFFER_S and number < blocks - STREAMS:
                stream.overflowed += hops_per_block * HOP
                continue
            time.sleep(max(early_s, 0))
            stream.send(self.service.sender, hops_per_block)
            sent += hops_per_block
            self.judge_estimates()
        return sent / (time.monotonic() - start_s)

    def judge_estimates(self):
        while estimate := self.service.next_estimate(0):
            self.answered[estimate["stream"]] = estimate["sample_index"] + estimate["snapshots"]
            self.delay_s = max(self.delay_s, (estimate["published_ns"] - estimate["time_ns"]) / 1e9)
            self.tally.update(estimates=1, flagged=bool(estimate["flags"]))
            for source in estimate["sources"] if not estimate["flags"] else ():
                error_deg = np.abs(self.streams[estimate["stream"]].angles_deg - source["angle_deg"]).min()
                if error_deg > max(0.1, 6 * source["std_deg"]):
                    self.tally.update(wrong=1)
                    print("confident and wrong:", estimate)

    def settle(self):
        """Wait until all that was sent is answered. Return how far the service's counters are from the senders'."""

        def caught_up():
            self.judge_estimates()
            return all(self.answered.get(name) == stream.sample_index for name, stream in self.streams.items())

        eventually(caught_up)
        status = self.service.get("/v1/status")
        offsets = {"rejected": sum(status["rejected"].values())}
        for name, stream in self.streams.items():
            counted = status["streams"][name]
            counted["windows"] = counted["windows_estimated"] + counted["windows_skipped"]
            offsets["rejected"] -= stream.sent["rejected"]
            for counter in ("snapshots_received", "snapshots_lost", "restarts", "windows"):
                offsets[f"{name} {counter}"] = counted[counter] - stream.sent[counter]
        return offsets

    def audit(self, action, *arguments):
        """Do something, then check each counter whose process lived through it. `action` returns the one it killed."""
        before, killed, after = self.settle(), action(*arguments), self.settle()
        for counter, offset in after.items():
            if killed != "ingest" and not (killed == "worker" and counter.endswith("windows")):
                self.tally.update(checks=1, inexact=offset != before[counter])
                if offset != before[counter]:
                    print(f"{counter} is off by {offset - before[counter]}")

    def kill(self):
        name = str(self.rng.choice(PROCESSES))
        self.traffic(self.rng.uniform(0, ROUND_S))
        self.service.child(name).kill()
        killed_s = time.monotonic()
        while self.traffic(0.2) and not self.ready():
            assert time.monotonic() - killed_s < 120, f"{name} did not come back"
        self.recoveries_s.append(time.monotonic() - killed_s)
        self.traffic(ROUND_S)
        return name

    def ready(self):
        try:
            return eventually(lambda: self.service.client.get("/readyz").is_success, 0.01)
        except AssertionError:
            return False

    def overload(self, seconds):
        """The sustainable rate is the usual one, over the share of its time that the busier process needs for it."""
        usual = self.traffic(ROUND_S + 0.5)
        pair = self.service.get("/v1/status")["pairs"][0]
        self.sustainable = usual / max(pair["ingest"]["load"], pair["worker"]["load"])
        self.delay_s, self.peak_mb, rates = 0.0, 0.0, []
        for _ in range(round(seconds)):
            rates.append(self.traffic(1, 2 * self.sustainable, hops_per_block=8))
            self.states |= {stream["state"] for stream in self.service.get("/v1/status")["streams"].values()}
            self.peak_mb = max(self.peak_mb, sum(self.memory_mb()))
        self.overload_rate, self.overload_delay_s = statistics.mean(rates), self.delay_s

    def memory_mb(self):
        return np.array([self.service.child(name).memory_info().rss / 1e6 for name in PROCESSES])

    def run(self, seconds):
        start_s = time.monotonic()
        self.traffic(ROUND_S)
        while time.monotonic() - start_s < 0.4 * seconds:
            self.audit(self.kill)
            self.audit(self.traffic, ROUND_S)
        self.audit(self.overload, 0.1 * seconds)
        memory_mb, calm_s = [], time.monotonic()
        while time.monotonic() - calm_s < 0.5 * seconds:
            self.audit(self.traffic, ROUND_S)
            memory_mb.append(self.memory_mb())
        return memory_mb[len(memory_mb) // 4], memory_mb[-1]

    def report(self, early_mb, late_mb, judged):
        """Print the figures, and return whether they all hold."""
        tally, sent = self.tally, sum((stream.sent for stream in self.streams.values()), Counter())
        print(f"sent: {dict(sent)}")
        print(f"kills: {len(self.recoveries_s)}, slowest recovery {max(self.recoveries_s, default=0):.1f} s")
        print(f"sustainable: {self.sustainable:.0f} hops/s; of twice that, ingest took {self.overload_rate:.0f}")
        memory = ", ".join(f"{n} {a:.0f} to {b:.0f}" for n, a, b in zip(PROCESSES, early_mb, late_mb, strict=True))
        verdicts = {
            f"accounts: {tally['inexact']} inexact of {tally['checks']}": not tally["inexact"],
            f"bearings: {tally['wrong']} confident and wrong in {tally['estimates']} estimates, "
            f"{tally['flagged']} flagged": not tally["wrong"],
            f"overload: states {sorted(self.states)}, longest delay {self.overload_delay_s:.2f} s, "
            f"peak memory {self.peak_mb:.0f} MB": "overloaded" in self.states and self.overload_delay_s < MOST_DELAY_S,
            f"memory in MB over the calm stretch: {memory}; judged on {', '.join(judged)}": all(
                late_mb[index] - early_mb[index] < MOST_GROWTH_MB for index in map(PROCESSES.index, judged)
            ),
        }
        for text, holds in verdicts.items():
            print("ok   " if holds else "FAIL ", text)
        return all(verdicts.values())


def main(seconds: float = typer.Argument(600.0, min=10), seed: int = 0):
    defaults = ["--max-delay-s", "0.25", "--hang-timeout-s", "30"]  # Tests run with laxer ones.
    with tempfile.TemporaryDirectory() as state_dir, running(*defaults, state_dir=state_dir) as service:
        soak = Soak(service, np.random.default_rng(seed))
        judged = PROCESSES if seconds >= HISTORY_FULL_S else ("ingest", "worker")
        raise typer.Exit(not soak.report(*soak.run(seconds), judged))


if __name__ == "__main__":
    typer.run(main)
