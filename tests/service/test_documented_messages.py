"""The manual's pages on messages, streams and calibration say what the schemas say."""

import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from doastream.service.messages.block import BlockHeader
from doastream.service.messages.estimate import EstimateMessage, Source
from doastream.service.messages.header import Layout
from doastream.service.messages.hop import HopHeader
from doastream.service.messages.rejection import Reason
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings
from doastream.service.pipeline.settings.calibration import Calibration

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def field_names(schema):
    return schema.__struct_fields__ if issubclass(schema, msgspec.Struct) else schema.model_fields


@pytest.mark.parametrize(
    ("page", "schemas", "others"),
    [
        ("messages.md", [BlockHeader, Layout, HopHeader, EstimateMessage, Source], set(Reason)),
        ("streams.md", [StreamSettings], set()),
        ("calibration.md", [Calibration], set()),
    ],
)
def test_the_tables_list_every_field_and_no_other(page, schemas, others):
    first_cells = re.findall(r"^\| (`[^|]*)\|", (DOCS / page).read_text("utf-8"), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", "".join(first_cells))) == others.union(*map(field_names, schemas))


def test_the_examples_are_valid():
    for schema, text in zip([BlockHeader, HopHeader, EstimateMessage], examples("messages.md", "json"), strict=True):
        assert msgspec.json.decode(text, type=schema).v == 1
    assert Calibration.model_validate_json(*examples("calibration.md", "json")).v == 1
    tables = tomllib.loads(*examples("streams.md", "toml"))
    streams = tables.pop("streams")
    assert PipelineSettings.from_tables(tables, streams).for_stream("roof.beacon").track_hold_s == 5
