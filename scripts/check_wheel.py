"""Build the source package and, from it, the wheel. Fail unless the wheel holds exactly the three folders' files."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def source_files() -> set[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "dsp", "service", "clients"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return {f"doastream/{name}" for name in names if (ROOT / name).is_file()}


def wheel_files() -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "build", "--quiet", "--outdir", folder, ROOT], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            return {name for name in wheel.namelist() if ".dist-info/" not in name}


if __name__ == "__main__":
    wanted, held = source_files(), wheel_files()
    faults = [f"The wheel lacks {name}: see package-data in pyproject.toml." for name in sorted(wanted - held)]
    faults += [f"The wheel holds {name}, which is not in the source." for name in sorted(held - wanted)]
    if faults:
        sys.exit("\n".join(faults))
    print(f"The wheel holds all {len(wanted)} source and data files.")
