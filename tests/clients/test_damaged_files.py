"""Whatever happens to a file, it is either read in full or refused in one line."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.clients.captures import opened, save_every_way, scene, write_sigmf

X = scene(snapshots=24)
quick = settings(max_examples=int(os.environ.get("DAMAGE_EXAMPLES", "600")), derandomize=True, deadline=None)


def assert_read_or_refused(paths, options):
    try:
        recording = opened(*paths, **options)
        snapshots = sum(block.snapshots for block in recording.blocks(10))
    except (ValueError, OSError) as error:
        refusal = str(error)
    else:
        assert 0 < snapshots <= recording.snapshots  # Damage may make NaN.
        assert recording.summary
        return
    assert "\n" not in refusal
    assert paths[0].stem.split(".")[0] in refusal


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    saved = save_every_way(tmp_path_factory.mktemp("forms"), X)
    return [(path, paths, options) for paths, options in saved.values() for path in paths]


@quick
@given(st.randoms(use_true_random=True))
def test_cut_and_overwritten_bytes(forms, random):
    path, paths, options = random.choice(forms)
    intact = path.read_bytes()
    damaged = bytearray(intact[: random.choice([None, None, random.randrange(1, len(intact))])])
    for _ in range(random.randrange(4)):
        at = random.randrange(min(len(damaged), random.choice([200, 10**6])))
        junk = random.choice([random.randbytes(1), b"\xff" * 4, bytes(4), b"\xff\xff\xff\x7f"])
        damaged[at : at + len(junk)] = junk
    path.write_bytes(damaged)
    try:
        assert_read_or_refused(paths, options)
    finally:
        path.write_bytes(intact)


NUMBERS = st.integers(-2, 30) | st.integers() | st.floats()
POINTS = st.lists(st.fixed_dictionaries({"point": st.tuples(NUMBERS, NUMBERS, NUMBERS)}), min_size=3, max_size=5)
VALUES = NUMBERS | st.sampled_from([None, True, "", "ci8", "9999-12-31T23:59:59Z", "0001-01-01T00:00+05:00", [], {}])
WHOLE = ["core:datatype", "core:num_channels", "core:sample_rate", "core:offset", "core:trailing_bytes", "core:dataset"]
CAPTURE = ["core:sample_start", "core:global_index", "core:header_bytes", "core:frequency", "core:datetime"]


@settings(quick, max_examples=quick.max_examples // 3)
@given(
    st.dictionaries(st.sampled_from([*WHOLE, "spatial:channel_index"]), VALUES, max_size=2),
    st.lists(
        st.dictionaries(st.sampled_from([*CAPTURE, "spatial:phase_offset"]), VALUES, max_size=2)
        | st.fixed_dictionaries({"spatial:element_geometry": POINTS}),
        max_size=3,
    ),
)
def test_any_values_in_sigmf_metadata(forms, whole, captures):
    meta = write_sigmf(forms[0][0].with_name("typed"), X.T, channels=4, captures=captures)
    document = json.loads(meta.read_text())
    meta.write_text(json.dumps({**document, "global": document["global"] | whole}))
    assert_read_or_refused([meta], {})
