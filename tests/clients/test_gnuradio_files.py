"""Files that GNU Radio's own File Meta Sink writes here."""

import subprocess

import numpy as np
import pytest

from tests.clients.captures import joined, opened, runs, scene
from tests.clients.test_gnuradio_bridge import SYSTEM_PYTHON, needs_gnuradio

X = scene()
FLOWGRAPH = """
import sys, numpy, pmt
from gnuradio import blocks, gr

samples, path, relative_rate, tagged = numpy.fromfile(sys.argv[1], "c8"), sys.argv[2], *map(float, sys.argv[3:])
tags = [gr.python_to_tag((0, pmt.intern("rx_rate"), pmt.from_double(1e7), pmt.PMT_F))] if tagged else []
source = blocks.vector_source_c(samples.tolist(), False, 4, tags)
sink = blocks.file_meta_sink(32, path, 1e7, relative_rate, blocks.GR_FILE_FLOAT, True, 400, pmt.make_dict(), False)
graph = gr.top_block()
graph.connect(source, sink)
graph.run()
sink.close()
"""


@needs_gnuradio
@pytest.mark.parametrize(("relative_rate", "tagged"), [(1, 0), (0.1, 0), (0.1, 1), (1 / 3, 0), (2, 0)])
def test_a_relative_rate_scales_the_rate_and_invents_no_loss(tmp_path, relative_rate, tagged):
    X.T.tofile(tmp_path / "in")
    arguments = tmp_path / "in", tmp_path / "x.dat", relative_rate, tagged
    subprocess.run([SYSTEM_PYTHON, "-I", "-c", FLOWGRAPH, *map(str, arguments)], check=True)

    recording = opened(tmp_path / "x.dat")
    blocks = list(recording.blocks())

    np.testing.assert_array_equal(joined(blocks), X)
    assert runs(blocks) == [(0, 1500)]
    assert [block.header.sample_rate_hz for block in blocks] == pytest.approx([1e7 * relative_rate] * len(blocks))
