"""A study's results as one picture."""

import io
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from PIL import Image
except ImportError as error:
    raise ImportError("drawing a study needs the evaluate extra: pip install matplotlib distributed") from error

from doastream.clients.evaluate.study import REAL_TIME, Panel
from doastream.clients.evaluate.summary import Results, Row
from doastream.clients.evaluate.trial import SPECTRUM_FLOOR_DB
from doastream.dsp.methods import METHODS
from doastream.dsp.options import Options

PANEL_INCHES = (4.4, 3.5)
PALETTE_COLOURS = 128
MOST_SPECTRA = 100
COLOURS = {name: f"C{index}" for index, name in enumerate([REAL_TIME, *METHODS])}
MARKERS = "os^vDP<>X*"
AXIS_LABELS = {
    "snr_db": "SNR (dB)",
    "snapshots": "Snapshots",
    "elements": "Elements",
    "separation_deg": "Separation (degrees)",
}


def draw(path: Path, title: str, results: Results) -> None:
    # Spectra would hide each other, so each method gets its own axes.
    cells = [(panel, part) for panel, rows in results for part in ([rows] if panel.sweep else [[row] for row in rows])]
    columns = 2 if len(cells) == 4 else min(len(cells), 3)
    lines = math.ceil(len(cells) / columns)
    legend_inches = 1.0 * any(panel.sweep for panel, _ in cells)
    size = (max(columns, 1.5) * PANEL_INCHES[0], lines * (PANEL_INCHES[1] + legend_inches))
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, parse_math=False)
    for number, (panel, rows) in enumerate(cells, 1):
        axes = figure.add_subplot(lines, columns, number)
        axes.grid(color="0.9")
        if panel.sweep:
            _draw_curves(axes, panel, rows)
        else:
            _draw_spectra(axes, panel, rows[0])
    full_colour = io.BytesIO()
    figure.savefig(full_colour, dpi=100)
    Image.open(full_colour).convert("RGB").quantize(PALETTE_COLOURS, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )


def _draw_curves(axes: Axes, panel: Panel, rows: list[Row]) -> None:
    """Colour tells the methods apart. In a panel of curves it tells those apart, and the line shows the method."""
    curves: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        curves[row.point.curve][row.point.case.method.label].append(row)
    legend: dict[str, Line2D] = {}
    for curve_index, (curve, methods) in enumerate(curves.items()):
        for method_index, (label, series) in enumerate(methods.items()):
            name = series[0].point.case.method.name
            style: dict[str, Any] = {
                "color": "0.3" if curve else COLOURS[name],
                "marker": MARKERS[method_index % len(MARKERS)],
                "markersize": 4,
                "linestyle": "--" if (method_index if curve else label != name) else "-",
            }
            legend[f"{label} ({series[0].summary.trials})"] = Line2D([], [], **style)
            if curve:
                style["color"] = f"C{curve_index}"
            axes.plot(*_places(panel, series), **style)
        if panel.plot == "rmse":
            fullest = max(methods.values(), key=lambda series: series[0].summary.trials)
            bound_deg = [row.summary.bound_deg for row in fullest]
            (legend["Cramér-Rao bound"],) = axes.plot(_places(panel, fullest)[0], bound_deg, "k:")
    if troubled := [row for row in rows if row.summary.missed_sources or row.summary.wrong_counts]:
        (legend["misses or wrong counts"],) = axes.plot(
            *_places(panel, troubled), "ko", markersize=10, fillstyle="none"
        )
    legend |= {curve: Line2D([], [], color=f"C{index}", linewidth=4) for index, curve in enumerate(curves) if curve}

    (swept,) = panel.sweep
    axes.set(yscale="log", xlabel=AXIS_LABELS.get(swept, swept))
    axes.set_ylabel("Median CPU time (s)" if panel.plot == "time" else "RMSE (degrees)")
    axes.set_title(panel.title, fontsize="medium", parse_math=False)
    axes.legend(
        legend.values(),
        legend.keys(),
        title="method (trials)",
        title_fontsize=8,
        fontsize=8,
        ncols=2,
        columnspacing=1,
        frameon=False,
        loc="upper center",
        bbox_to_anchor=(0.45, -0.17),
    )


def _places(panel: Panel, rows: list[Row]) -> tuple[list[float], list[float]]:
    heights = [row.summary.median_cpu_s if panel.plot == "time" else row.summary.rmse_deg for row in rows]
    return [row.point.x or 0 for row in rows], [height or math.nan for height in heights]


def _draw_spectra(axes: Axes, panel: Panel, row: Row) -> None:
    """Lay the trials over each other: a mean would smear the peaks of a grid that moves."""
    case, summary, shown = row.point.case, row.summary, row.outcomes[:MOST_SPECTRA]
    colour, alpha = COLOURS[case.method.name], max(len(shown) ** -0.5, 0.15)
    for outcome in shown:
        if outcome.spectrum_deg:
            axes.plot(outcome.spectrum_deg, outcome.spectrum_db, linewidth=0.8, color=colour, alpha=alpha)
        else:
            axes.vlines(outcome.found_deg, SPECTRUM_FLOOR_DB, 0, color=colour, alpha=alpha)
    angles_deg = case.conditions.source_angles_deg
    axes.plot(angles_deg, [3] * len(angles_deg), "kv", markersize=4)
    edge_deg = 180 if Options(geometry=case.conditions.geometry).sector[1] > 90 else 90
    axes.set(xlim=(-edge_deg, edge_deg), ylim=(SPECTRUM_FLOOR_DB, 6), xlabel="Angle (degrees)", ylabel="Level (dB)")
    axes.set_xticks(range(-edge_deg, edge_deg + 1, edge_deg // 3))
    axes.set_title(
        f"{', '.join(filter(None, [case.method.label, panel.title]))} ({summary.trials} trials)\n"
        f"RMSE {summary.rmse_deg or math.nan:.3f}°, bound {summary.bound_deg:.3f}°, {summary.missed_sources} missed",
        fontsize="medium",
        parse_math=False,
    )
