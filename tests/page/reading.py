"""Reads numbers off the page, and checks that a person could."""

import csv
import io
import itertools
import math
import re

import numpy as np


def number(text):
    """Return the number with which a text begins, or else the text."""
    found = re.match(r"[-+]?\d+(\.\d+)?", text.replace("−", "-"))
    return float(found[0]) if found else text


def column(page, name):
    head, *rows = page.each("#sources :is(thead tr, .measurement)", "[...it.cells].map((cell) => cell.innerText)") or [
        []
    ]
    return [number(row[head.index(name)]) for row in rows] if name in head else []


def middle(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def level_at(page, chart, y):
    """Return the value at a height on the screen, as a ruler held against the chart's axis would."""
    (low, *_, high) = page.boxes(f"{chart} > text[text-anchor=end]")
    share = (y - middle(low)[1]) / (middle(high)[1] - middle(low)[1])
    return number(low["text"]) + share * (number(high["text"]) - number(low["text"]))


def downloaded_rows(page, stream):
    name, text = page.download("#download")
    assert name == f"{stream}.csv"
    return list(csv.DictReader(io.StringIO(text)))


def overlap(one, other):
    """The box of a text is taller than its letters, by about 2 px above and below."""
    across = min(one["right"], other["right"]) - max(one["left"], other["left"])
    return across > 0.5 and min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) > 4


def assert_legible(page):
    """No text leaves its drawing or its card, covers another, or has to be scrolled to."""
    # Firefox counts a label's halo as part of its box.
    page.run("document.styleSheets[0].insertRule('text { stroke: none !important }')")
    for chart in page.each(".card > svg", "it.id"):
        (frame,), texts = page.boxes(f"#{chart}"), page.boxes(f"#{chart} text")
        outside = [box for box in texts if box["left"] < frame["left"] - 1 or box["right"] > frame["right"] + 1]
        outside += [box for box in texts if box["top"] < frame["top"] - 3 or box["bottom"] > frame["bottom"] + 3]
        assert [box["text"] for box in outside] == [], chart
        assert [(a["text"], b["text"]) for a, b in itertools.combinations(texts, 2) if overlap(a, b)] == [], chart
    cut = "(it.scrollWidth > it.clientWidth + 1 || it.scrollHeight > it.clientHeight + 1) && it.innerText"
    assert not any(page.each(".card, .card div, td, th", cut))
    assert page.run("return document.documentElement.scrollWidth <= innerWidth")


def rose_angles_deg(page, marks=".marker"):
    """Measure where marks are on a whole circle, clockwise from the top, as a protractor would."""
    x, y = middle(page.boxes("#bearings .axis")[0])
    places = map(middle, page.boxes(f"#bearings {marks}"))
    return [math.degrees(math.atan2(right - x, y - down)) % 360 for right, down in places]


def sky_direction_deg(page, box):
    """Return the azimuth and elevation of a box's middle, by the numbers on the sky view's axes."""
    ticks = [tick for tick in page.boxes("#bearings > text:not(.label)") if re.fullmatch(r"[+−]\d+°", tick["text"])]
    row = max(tick["top"] for tick in ticks)
    across, up = ([tick for tick in ticks if (tick["top"] == row) == below] for below in (True, False))
    lines = [
        np.polyfit([middle(tick)[axis] for tick in along], [number(tick["text"]) for tick in along], 1)
        for axis, along in enumerate([across, up])
    ]
    return [float(np.polyval(line, px)) for line, px in zip(lines, middle(box), strict=True)]
