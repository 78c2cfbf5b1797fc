"""The declared dependencies are those that the code imports, and a missing extra gives the line to type."""

import ast
import importlib.metadata
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import soundfile

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = ["files", "plot", "evaluate"]
NOT_ON_PYPI = {"doastream", "SoapySDR"}
USED_BY_A_LIBRARY = {"httptools"}


def package_name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    for file in (file for folder in ("dsp", "service", "clients") for file in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_code_imports_what_is_declared_and_nothing_else():
    requirements = PROJECT["dependencies"] + [
        each for name in EXTRAS for each in PROJECT["optional-dependencies"][name]
    ]
    packages = importlib.metadata.packages_distributions()
    modules = set(imported_modules()) - sys.stdlib_module_names - NOT_ON_PYPI
    imported = {package_name(package) for module in modules for package in packages[module]}

    assert imported | USED_BY_A_LIBRARY == set(map(package_name, requirements))


@pytest.mark.parametrize(
    ("arguments", "packages"),
    [
        ("estimate a.wav", "soundfile"),
        ("estimate a.npy --plot a.png", "matplotlib"),
        ("estimate a.npy --workers 2", "distributed"),
        ("evaluate figure4 --trials 1", "matplotlib distributed"),
    ],
)
def test_a_missing_extra_gives_the_line_to_type(arguments, packages, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((4, 2000), np.complex64))
    soundfile.write(tmp_path / "a.wav", np.zeros((2000, 8)), 48_000)
    absent = dict.fromkeys(["dask", "distributed", "h5py", "matplotlib", "PIL", "soundfile"])
    code = f"import sys; sys.modules.update({absent}); from doastream.clients.cli import main; main()"

    done = subprocess.run(
        [sys.executable, "-c", code, *arguments.split()], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].endswith(f"extra: pip install {packages}")
