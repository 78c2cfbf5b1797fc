"""A window's sum, against adding up its hops one by one."""

import numpy as np
import pytest

from doastream.dsp.flags import Flag
from doastream.service.messages.hop import Hop, HopHeader
from doastream.service.pipeline.follower.window import Window


@pytest.mark.parametrize("length", [1, 2, 4, 9, 40, 150])
@pytest.mark.parametrize("pause_chance", [0, 0.02])
def test_the_sum_is_that_of_the_hops_within_the_windows_span(length, pause_chance):
    rng, window, sent, index = np.random.default_rng(length), Window(length), [], 0
    for seq in range(600):
        index += 10 * (1 + (rng.random() < pause_chance) * int(rng.integers(length + 1)))  # A gate was shut.
        flags, count = (Flag.CLIPPING,) * (seq % 211 == 7), int(rng.integers(1, 11))
        header = HopHeader(v=1, kind="hop", elements=2, sample_index=index, snapshots=10, count=count, flags=flags)
        # One hop is so loud that any rounding it left behind would show.
        sent.append(Hop("s", header, (rng.random((2, 2)) * (1e12 if flags else 1)).astype(np.complex64)))
        window.add(sent[-1], sent[-1].scatter)
        if seq % 3:
            continue

        inside = [hop for hop in sent if hop.header.sample_index > index - 10 * length]
        whole, early, new_count = window.take_sum()
        np.testing.assert_allclose(whole.scatter, sum(hop.scatter.astype(complex) for hop in inside), rtol=1e-5)
        first_half = sum(hop.scatter.astype(complex) for hop in inside[: len(inside) // 2])
        np.testing.assert_allclose(0 if early is None else early, first_half, rtol=1e-5)
        assert whole.count == whole.effective_count == sum(hop.count for hop in inside)
        assert whole.flags == {flag for hop in inside for flag in hop.header.flags}
        assert new_count == sum(hop.count for hop in inside[-3:] if hop in sent[-3:])
        assert window.snapshots == index + 10 - inside[0].header.sample_index
