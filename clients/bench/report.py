"""The benchmark's results as Markdown, which reads well in a terminal and pastes into a page."""

import os
import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from rich.box import MARKDOWN
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_info

Row = dict[str, str]


@dataclass(frozen=True)
class Section:
    title: str
    rows: list[Row]

    def markdown(self) -> str:
        table = Table(*self.rows[0], box=MARKDOWN, show_edge=True, header_style="")
        for row in self.rows:
            table.add_row(*row.values())
        console = Console(width=1000, color_system=None, markup=False, emoji=False)
        with console.capture() as captured:
            console.print(table)
        return f"### {self.title}\n\n{captured.get().strip()}\n"


def at_least(value: float, target: float, unit: str = "×") -> Row:
    return _judged(f"{value:.2f}{unit}", f"≥ {target:g}{unit}", value >= target)


def at_most(value: float, target: float, unit: str) -> Row:
    return _judged(f"{value:.2f}{unit}", f"≤ {target:g}{unit}", value <= target)


def _judged(result: str, target: str, met: bool) -> Row:
    return {"Result": result, "Target": target, "Met": "yes" if met else "NO"}


def microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.0f} µs"


def machine() -> str:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    blas = {f"{each['internal_api']} {each['version']}" for each in threadpool_info() if each["user_api"] == "blas"}
    packages = [f"{name} {version(name)}" for name in ("numpy", "scipy", "numba", "pyzmq")]
    return (
        f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}, {', '.join([*packages, *sorted(blas)])}"
    )
