"""Tables of positions, as people save them."""

import re

import numpy as np
import pytest

from doastream.service.settings import load_settings
from tests.service.test_documented_messages import examples

POSITIONS_M = [[0, 0, 0], [0, -0.05, 0], [0, 0, 0.125]]


def settings_with(folder, content, setting="positions_m"):
    (folder / "array.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    (folder / "site.toml").write_text(f'[streams.roof]\n{setting} = "array.csv"\n')
    return load_settings(folder / "site.toml").for_stream("roof")


@pytest.mark.parametrize(
    "content",
    [
        "0,0,0\n0,-0.05,0\n0,0,0.125",
        "\ufeffX,Y,Z\r\n0,0,0\r\n0,−0.05,0\r\n0,0,0.125\r\n,,\r\n",
        "sep=;\rx;y;z\r0;0;0\r0;-0,05;0\r0;0;0,125\r",
        '"name","z (mm)","y (cm)"\n"a, left",0,0\n"b",0,-5\n"c",125,0\n',
        ",x_m,y_m,z_m\n0,0,0,0\n1,0,-.05,0\n2,0,0,1.25e-1\n",
        "Y [m]\tZ [m]\n0\t0\n-0.05\t0\n0\t0.125\n".encode("utf-16"),
        "# surveyed in May\n\n  0   0    0\n  0  -0.05 0\n  0   0    0.125\n",
        "# z y\n0 0\n0 -0.05\n0.125 0\n",
        "Höhe,y,z\nä,0,0\nö,-0.05,0\nü,0,0.125\n".encode("cp1252"),
    ],
)
def test_each_way_to_save_a_table_gives_the_same_positions(tmp_path, content):
    settings = settings_with(tmp_path, content)
    np.testing.assert_allclose(settings.positions_m, POSITIONS_M)
    assert settings.polarisations is None


def test_the_manuals_table_has_two_polarisations(tmp_path):
    settings = settings_with(tmp_path, *examples("streams.md", "csv"))
    np.testing.assert_allclose(settings.positions_m, [[0, 0, 0]] * 2 + [[0, 0.043, 0]] * 2)
    assert settings.polarisations == (0, 1, 0, 1)


def test_a_flag_or_a_variable_names_the_file_too_and_replaces_the_files_array(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("array.csv", POSITIONS_M, delimiter=",")
    (tmp_path / "site.toml").write_text('array = "circle"\nradius_m = 1\n')
    by_flag = load_settings(tmp_path / "site.toml", positions_m="array.csv")
    monkeypatch.setenv("DOASTREAM_POSITIONS_M", "array.csv")
    assert by_flag == load_settings()
    assert load_settings(array="panel:2x2", spacing="0.5x0.7").for_stream("s").spacing == (0.5, 0.7)
    np.testing.assert_allclose(by_flag.for_stream("s").positions_m, POSITIONS_M)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "it is empty"),
        (b"PK\x03\x04\0\0", "save the table as CSV"),
        ("0,0\n0,1\n", "name any other columns"),
        ("1,0,0,0\n2,0,1,0\n3,1,0,0\n", "may number the rows"),
        ("1,0.25,0\n2,0,0.25\n3,-0.25,0\n", "such as n,x,y or x,y,z"),
        ("1.0e+00,0.25,0\n0.0e+00,0,0.25\n2.0e+00,-0.25,0\n", "may number the rows"),
        ("x,y,z\n0,0,0\n0,1\n", "line 3 has 2 values"),
        ("x,y,z\n0,0,0\n0,nan,0\n", "line 3: expected a number, got 'nan'"),
        ("east,north,up\n0,0,0\n0,1,0\n", "columns are named x, y and z"),
        ("x (ft),y (ft)\n0,0\n0,1\n", "'x (ft)' is not in metres"),
        ("x,y\n0,0\n0,5,1\n", "line 3 has 3 values"),
        ("x,y,pol\n0,0,H\n0,1,V\n0,2,R\n", "one or two polarisations"),
        ("0,0,0\n0,0,0\n0,1,0\n", "elements 0 and 1 are in the same place"),
        ("0,0,0\n" * 200_000, "larger than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_table_that_cannot_be_used_says_why(tmp_path, content, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        settings_with(tmp_path, content)
