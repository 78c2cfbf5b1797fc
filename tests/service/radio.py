"""A simulated radio for tests of the running service."""

from doastream.dsp.simulation import Scene, Simulator, Source

ANGLES_DEG = [-21.5, 34.0]
HOP = 256


class Radio:
    def __init__(self, service, stream, angles_deg=ANGLES_DEG, **scene):
        self.service, self.stream, self.sample_index = service, stream, 0
        self.simulator = Simulator(Scene(sources=tuple(map(Source, angles_deg)), **{"elements": 32} | scene))

    def send(self, blocks=1, size=HOP, **header):
        for _ in range(blocks):
            self.service.send(self.simulator.read(size), self.sample_index, self.stream, **header)
            self.sample_index += size

    def answers(self):
        """Return the estimates up to that of the last snapshot sent."""
        found = []
        while not found or found[-1]["sample_index"] + found[-1]["snapshots"] != self.sample_index:
            found.append(self.service.next_estimate(stream=self.stream))
            assert found[-1], "no estimate came"
        return found

    def measure(self, blocks=8, **header):
        self.send(blocks, **header)
        return self.answers()[-1]

    def path(self, route=""):
        return f"/v1/streams/{self.stream}/{route}".rstrip("/")

    def status(self):
        return self.service.stream_status(self.stream)


def angles_of(estimate):
    return [source["angle_deg"] for source in estimate["sources"]]
