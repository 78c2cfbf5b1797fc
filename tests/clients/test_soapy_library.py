"""The bridge through the real SoapySDR library and its Python binding, with a driver that the test compiles."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from tests.clients.bridging import bridge_output
from tests.clients.captures import joined, runs

PACKAGES = Path("/usr/lib/python3/dist-packages")
BINDING = [PACKAGES / "SoapySDR.py", PACKAGES / f"_SoapySDR{sysconfig.get_config_var('EXT_SUFFIX')}"]


@pytest.mark.skipif(
    not (all(map(Path.exists, [*BINDING, Path("/usr/include/SoapySDR")])) and shutil.which("g++")),
    reason="SoapySDR is absent, or is for another Python: apt install python3-soapysdr libsoapysdr-dev g++",
)
def test_a_stream_that_only_returns_corruption_is_named_and_healed(tmp_path):
    driver, log = Path(__file__).with_name("soapy_driver.cpp"), tmp_path / "bridge.log"
    (modules := tmp_path / "modules").mkdir()
    subprocess.run(["g++", "-shared", "-fPIC", driver, "-o", modules / "libfailing.so", "-lSoapySDR"], check=True)
    for file in BINDING:  # The rest of the system's packages must stay out of sight.
        (tmp_path / file.name).symlink_to(file)
    environment = {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")]),
        "SOAPY_SDR_PLUGIN_PATH": str(modules),
    }
    flags = "--sample-rate", "1e5", "--center-frequency", "9e8", "--gain", 30

    with log.open("w") as file:
        blocks = bridge_output(11_000, "soapy", "driver=failing", *flags, env=environment, stderr=file)

    assert [start for start, _ in runs(blocks)] == [0, 10_001]
    np.testing.assert_array_equal(np.unique(joined(blocks), axis=1)[:, 0], np.arange(4) / 8 + 0.5j)
    assert "no samples for 5 s, only CORRUPTION" in log.read_text()
    assert log.read_text().count("opened the device") == 1
