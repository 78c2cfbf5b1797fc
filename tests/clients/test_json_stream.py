import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doastream.clients.files.region import Region
from doastream.clients.files.sigmf import json_stream

TEXTS = st.text('"\\{}[],: aé\U0001f4e1', max_size=6)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=3),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.dictionaries(TEXTS, VALUES, max_size=4), st.integers(1, 40), st.sampled_from([None, 1]))
def test_json_read_in_pieces_equals_json_read_whole(document, piece_bytes, indent):
    text = json.dumps(document, indent=indent, ensure_ascii=False) + " " * 4096
    read = {name: [] for name, value in document.items() if isinstance(value, list)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "PIECE_BYTES", piece_bytes)
        for name, value in json_stream.JsonObject(Region.of_pieces([text.encode()])).members():
            read[name] = read[name] + value if isinstance(value, list) else value

    assert read == document


@pytest.mark.parametrize("text", ['{"a": [{},\n{}', '{"a": [1,\n]}', '{"a": 1\n"b": 2}', '{"a":\n"b}', "\n[]"])
def test_broken_json_is_refused_with_its_line(text):
    with pytest.raises(ValueError, match=r"not JSON.*line 2"):
        list(json_stream.JsonObject(Region.of_pieces([text.encode()])).members())
