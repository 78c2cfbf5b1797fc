"""Finding the samples in NumPy and MATLAB files: inside structs, and along any axes."""

import json

import numpy as np
import pytest
import scipy.io

from tests.clients.captures import joined, opened, scene, write_mat73
from tests.clients.command_line import doastream
from tests.shared import SHARED, needs_shared

X = scene()


def save_struct(path, version, name, **fields):
    if version == "7.3":
        write_mat73(path, **{f"{name}/{field}": value for field, value in fields.items()})
    else:
        scipy.io.savemat(path, {name: {"fs": 1e6, "note": "text", "empty": []} | fields}, do_compression=version == "7")
    return path


@pytest.mark.parametrize("version", ["6", "7", "7.3"])
def test_the_only_complex_field_of_a_struct_is_found(tmp_path, version):
    recording = opened(save_struct(tmp_path / "x.mat", version, "rx", iq=X))

    np.testing.assert_array_equal(joined(recording.blocks(400)), X)
    assert "'rx.iq'" in recording.summary


@pytest.mark.parametrize("version", ["6", "7", "7.3"])
def test_one_of_several_fields_is_named_with_a_dot(tmp_path, version):
    path = save_struct(tmp_path / "x.mat", version, "rx", a=X, b=2 * X)

    with pytest.raises(ValueError, match=r"--variable one of 'rx\.a', 'rx\.b'"):
        opened(path)
    np.testing.assert_array_equal(joined(opened(path, variable="rx.b").blocks()), 2 * X)


def test_a_struct_within_a_struct(tmp_path):
    np.testing.assert_array_equal(joined(opened(save_struct(tmp_path / "x.mat", "7", "run", rx={"iq": X})).blocks()), X)


@needs_shared
def test_both_versions_of_a_struct_hold_what_scipy_reads():
    expected = scipy.io.loadmat(SHARED / "faults/struct-v5.mat", simplify_cells=True)["rx"]["iq"].T
    for name in ("struct-v5.mat", "struct-v73.mat"):
        np.testing.assert_array_equal(joined(opened(SHARED / "faults" / name).blocks()), expected.astype(np.complex64))


@pytest.mark.parametrize("axes", [(1,), (3,), (-2,), (2, 3), (3, 2), (1, 3), (4, 0), (3, 1, 2)])
@pytest.mark.parametrize("form", ["C", "F", "mat", "mat73"])
def test_named_axes_are_the_antennas_with_the_slowest_first(tmp_path, form, axes):
    array = np.arange(5 * 4 * 2 * 4 * 3).reshape(5, 4, 2, 4, 3) * (1 - 2j)
    path = tmp_path / ("x.npy" if form in "CF" else "x.mat")
    if form in "CF":
        np.save(path, np.asarray(array, order=form))
    else:
        scipy.io.savemat(path, {"x": array}) if form == "mat" else write_mat73(path, x=array)

    samples = joined(opened(path, axes=axes).blocks(7))

    first = np.moveaxis(array, axes, range(len(axes)))
    channels = [first[index].ravel("C" if form == "C" else "F") for index in np.ndindex(first.shape[: len(axes)])]
    np.testing.assert_array_equal(samples, channels)


def test_a_radar_cube_s_receivers_and_transmitters_make_one_line(tmp_path):
    by_transmitter = scene(8, 32 * 16, angle_deg=-25).reshape(2, 4, 32, 16)
    np.save(path := tmp_path / "cube.npy", by_transmitter.transpose(2, 3, 1, 0).copy())

    last = json.loads(doastream("estimate", path, "--axis", "3,2", "--json").out.splitlines()[-1])

    assert [source["angle_deg"] for source in last["sources"]] == pytest.approx([-25], abs=0.1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--elements 4", "say which counts the antennas: --axis 1 or 3"),
        ("--elements 8", "--axis joins axes"),
        ("--axis 5", "--axis takes 0 to 4"),
        ("--axis 1,1", "each at most once"),
        ("--axis rx", "'rx' is not an axis"),
        ("--axis 1 --elements 8", "--elements is 8, but this is 4 channels"),
    ],
)
def test_an_axis_is_never_guessed(tmp_path, flags, cause):
    np.save(path := tmp_path / "csi.npy", np.ones((20, 4, 2, 4, 117), np.complex64))

    assert cause in doastream("estimate", path, *flags.split()).err


@pytest.mark.parametrize(
    ("flags", "cause"), [("--axis 1", "--axis is for"), ("--snapshots 1500", "--snapshots is for")]
)
def test_a_flag_that_does_not_apply_is_not_passed_over(tmp_path, flags, cause):
    X.T.tofile(path := tmp_path / "x.bin")

    assert cause in doastream("estimate", path, "--elements", 4, "--dtype", "cf32_le", *flags.split()).err


def test_arrays_that_were_appended_to_a_npy_file_are_not_dropped_in_silence(tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        np.save(file, X)
        np.save(file, X)

    assert "the 48,128 bytes after it are left out" in opened(tmp_path / "x.npy").summary
