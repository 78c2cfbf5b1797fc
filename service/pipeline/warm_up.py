"""Loads or compiles the kernels, so that the first real block is not kept waiting."""

import numpy as np

from doastream.dsp.array import steering
from doastream.service.messages.block import Block
from doastream.service.messages.hop import Hop, HopHeader
from doastream.service.pipeline.settings import PipelineSettings

_ELEMENTS, _SNAPSHOTS = 8, 256


def warm_up_reducer() -> None:
    from doastream.service.pipeline.reducer import Reducer  # Each process loads only its own half.

    reducer = Reducer(PipelineSettings.from_tables({"subbands": {"b": {"offset_hz": 0, "bandwidth_hz": 5e3}}}, {}))
    for samples in np.ones((_ELEMENTS, _SNAPSHOTS), np.complex64), np.ones((_ELEMENTS, _SNAPSHOTS, 2), np.int16):
        list(reducer.push(Block.from_snapshots("warm", samples, 0, sample_rate_hz=1e4, end=True)))


def warm_up_follower() -> None:
    from doastream.service.pipeline.follower import Follower

    follower, response = Follower(PipelineSettings()), steering(_ELEMENTS, 20.0)
    scatter = (_SNAPSHOTS * (response @ response.conj().T + np.eye(_ELEMENTS))).astype(np.complex64)
    for seq in range(2):
        header = HopHeader(
            v=1, kind="hop", elements=_ELEMENTS, sample_index=seq * _SNAPSHOTS, snapshots=_SNAPSHOTS, seq=seq
        )
        follower.push(Hop("warm", header, scatter))
    for report in follower.coupling, follower.spectrum, follower.channels:
        report("warm")
