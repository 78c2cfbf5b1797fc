"""Reads numbers off the page."""

import csv
import io
import re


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
