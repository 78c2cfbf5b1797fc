"""A real GNU Radio flowgraph of a five-element circle, through the bridge and the service, to the page."""

import pytest

from tests.clients.test_gnuradio_bridge import needs_gnuradio, system_python
from tests.page.reading import column, rose_angles_deg
from tests.running import eventually, free_port, running, started

HEADING_DEG, BEARING_DEG, RADIUS_M, FREQUENCY_HZ = 75.0, 291.0, 0.25, 433.92e6

# Laid out on a map, so that it shares no convention with the service: antenna 0 at the heading, and the rest clockwise.
CIRCLE = f"""
import sys, numpy
from gnuradio import analog, blocks, gr, zeromq

antennas_deg = {HEADING_DEG} + 72 * numpy.arange(5)
nearer_m = {RADIUS_M} * numpy.cos(numpy.radians(antennas_deg - {BEARING_DEG}))
wave = numpy.exp(2j * numpy.pi * nearer_m * {FREQUENCY_HZ} / 299792458)
graph, vector = gr.top_block(), blocks.streams_to_vector(8, 5)
antennas = blocks.multiply_matrix_cc(numpy.c_[wave, numpy.eye(5)].tolist())
graph.connect(analog.noise_source_c(analog.GR_GAUSSIAN, 1, 1), blocks.throttle(8, 1e5), (antennas, 0))
for channel in range(5):
    graph.connect(analog.noise_source_c(analog.GR_GAUSSIAN, 0.1, 2 + channel), (antennas, 1 + channel))
    graph.connect((antennas, channel), (vector, channel))
graph.connect(vector, zeromq.pub_sink(8, 5, sys.argv[1], 100, True))
graph.run()
"""


@needs_gnuradio
def test_a_circle_s_flowgraph_reaches_the_page_with_its_compass_bearing(browser, tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    radio = "--elements", 5, "--sample-rate", "100e3", "--center-frequency", FREQUENCY_HZ
    array = "--array", "circle", "--radius-m", RADIUS_M, "--heading", HEADING_DEG
    with (
        running() as service,
        started("bridge", "gnuradio", address, *radio, *array, "--to", service.ingest),
        system_python(tmp_path, "-c", CIRCLE, address),
        browser.opened(f"http://{service.http}/#radio") as page,
    ):
        page.wait_for("#sources .measurement", count=1)
        assert eventually(lambda: column(page, "Compass")) == [pytest.approx(BEARING_DEG, abs=0.5)]
        page.wait_for("#bearings .point", count=4)
        assert rose_angles_deg(page) == [pytest.approx(BEARING_DEG, abs=1.5)]
