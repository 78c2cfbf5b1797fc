import numpy as np

from doastream.dsp.flags import Flag
from doastream.service.messages.block import Block
from doastream.service.messages.inbound import decode_inbound
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings


def test_the_radios_own_word_flags_only_the_hops_that_hold_its_block():
    rng, reducer, hops = np.random.default_rng(0), Reducer(PipelineSettings()), []
    for index in range(4):
        snapshots = rng.normal(size=(4, 384)) + 1j * rng.normal(size=(4, 384))
        block = Block.from_snapshots("a", snapshots, 384 * index, clipped=index == 1)
        hops += reducer.push(decode_inbound(block.encode()))
    assert [Flag.CLIPPING in hop.header.flags for hop in hops] == [False, True, True, False, False, False]
