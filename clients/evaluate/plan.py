"""From the names on the command line to the points that they ask for."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from doastream.clients.cli.errors import one_line
from doastream.clients.evaluate.study import Panel, Point, Study

FIGURES = {f"figure{number}": Path(__file__).with_name("figures") / f"figure{number}.toml" for number in range(1, 11)}
ALL_FIGURES = "paper"
MAX_FILE_BYTES = 100_000


class Plan(NamedTuple):
    """A study with its panels written out, point by point."""

    name: str
    title: str
    panels: list[tuple[Panel, list[Point]]]


def read_plans(names: list[str], *, methods: Collection[str] = (), trials: int | None = None) -> list[Plan]:
    """Read built-in studies and TOML files. `methods` keeps only those named, and `trials` replaces every count."""
    expanded = [each for name in names for each in (FIGURES if name == ALL_FIGURES else [name])]
    paths = list(dict.fromkeys(FIGURES.get(name, Path(name)) for name in expanded))
    if len({path.stem for path in paths}) < len(paths):
        raise ValueError("two studies have the same file name, so one's results would replace the other's; rename one")

    def chosen(points: list[Point]) -> list[Point]:
        kept = [point for point in points if not methods or point.case.method.name in methods]
        return [point._replace(trials=trials or point.trials) for point in kept]

    plans = [
        plan._replace(panels=panels)
        for plan in map(_read, paths)
        if (panels := [(panel, kept) for panel, points in plan.panels if (kept := chosen(points))])
    ]
    if not plans:
        raise ValueError(f"--method chooses among a study's own methods, and none of them is {' or '.join(methods)}")
    return plans


def _read(path: Path) -> Plan:
    if not path.is_file():
        raise ValueError(f"{path} is not a file; the built-in studies are figure1 to figure10, and {ALL_FIGURES}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over {MAX_FILE_BYTES} bytes, so it is not a study")
    try:
        study = Study.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        return Plan(path.stem, study.title, [(panel, list(study.points(panel))) for panel in study.panels])
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {one_line(error)}") from error
