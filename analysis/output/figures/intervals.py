"""A group's measures with their intervals, beside the chance level and the best rival."""

import math
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis.output.chance import within_chance
from gensweep.analysis.output.figures.drawing import (
    BLUE,
    GREY,
    INK,
    PALE,
    RED,
    RULE,
    Box,
    Dots,
    Drawing,
    Label,
    Mark,
    line,
    shortened,
    text_width,
)
from gensweep.analysis.output.figures.heat_map import TITLES
from gensweep.analysis.output.figures.panel import WIDTH
from gensweep.analysis.output.tables.table import MISSING

_ROW, _TOP, _BAND, _RIVAL = 14, 36, "#e2e5ea", RED


def intervals(group: str, statistics: pd.DataFrame, rivals: pd.DataFrame) -> Drawing | None:
    if statistics["tau_gap"].isna().all():
        return None
    rows = [(shortened(row.measure), row, BLUE) for row in _by_size(statistics)]
    rival = next(iter(_by_size(rivals.dropna(subset="tau_gap"))), None)
    if rival:
        rows.append((f"{shortened(rival.measure, 150)} (rival)", rival, _RIVAL))
    left, bottom = max(text_width(name) for name, _, _ in rows) + 16, _TOP + _ROW * len(rows)
    drawing = Drawing(f"{group}: 95% intervals", WIDTH, bottom + 36)
    marks = drawing.marks
    marks.append(Label(4, 11, shortened(drawing.title, 480), size=9, bold=True))
    marks += [
        Label(left - 8, _TOP + _ROW * k + 10, name, "end", _RIVAL if colour == _RIVAL else INK)
        for k, (name, _, colour) in enumerate(rows)
    ]
    split = WIDTH - 10 if statistics["ncmi_min"].isna().all() else left + 0.62 * (WIDTH - left)
    marks += _panel(rows, "tau_gap", -1, left, split, abs(rival.tau_gap) if rival else None)
    if split < WIDTH - 10:  # without the rival, whose least NCMI is 0 by construction
        marks += _panel(rows[: len(statistics)], "ncmi_min", 0, split + 22, WIDTH - 10, None)
    marks += _key(left, bottom + 28, rival is not None)
    return drawing


def _by_size(table: pd.DataFrame) -> list[Any]:
    return list(table.sort_values("tau_gap", key=abs, ascending=False, kind="stable").itertuples())


def _panel(rows: list, statistic: str, low: int, left: float, right: float, rival: float | None) -> list[Mark]:
    def x(value: float) -> float:
        return left + (right - left) * (min(max(value, low), 1) - low) / (1 - low)

    bottom = _TOP + _ROW * len(rows)
    back: list[Mark] = [Label((left + right) / 2, _TOP - 6, TITLES[statistic], "middle")]
    front: list[Mark] = []
    for tick in np.linspace(low, 1, 5):
        front.append(Label(x(tick), bottom + 10, f"{tick:g}".replace("-", "−"), "middle", GREY, 7))
        back.append(line(x(tick), _TOP, x(tick), bottom, PALE))
    front += [line(x(0), _TOP, x(0), bottom, RULE), line(left, bottom, right, bottom)]
    if rival is not None:  # on both sides, since a measure is judged by the size of its τ
        front += [line(x(side), _TOP, x(side), bottom, _RIVAL, 0.5) for side in (-rival, rival)]
    for k, (_, row, colour) in enumerate(rows):
        value, start, end, chance = (getattr(row, statistic + part) for part in ("", "_low", "_high", "_chance"))
        y = _TOP + _ROW * (k + 0.5)
        if math.isnan(value):
            front.append(Label(x(0) + 4, y + 2.5, MISSING, colour=GREY, size=7))
            continue
        if not math.isnan(chance):
            back.append(Box(x(-chance), y - _ROW / 2, x(chance) - x(-chance), _ROW, _BAND))
        if not math.isnan(start + end):
            front.append(line(x(start), y, x(end), y, colour, 1.3))
        front += _point(x(value), y, colour, within_chance(row, statistic))
    return back + front


def _point(x: float, y: float, colour: str, hollow: bool) -> list[Mark]:
    place = np.array([[x, y]])
    return [Dots(place, colour, 6), Dots(place, "#ffffff", 3.8)] if hollow else [Dots(place, colour, 6)]


def _key(x: float, y: float, has_rival: bool) -> list[Mark]:
    symbols: dict[str, list[Mark]] = {
        "beats chance": _point(x + 5, y - 2.5, BLUE, False),
        "within chance": _point(x + 85, y - 2.5, BLUE, True),
        "chance level": [Box(x + 160, y - 7, 10, 9, _BAND)],
    }
    if has_rival:
        symbols["± the best hyper-parameter alone"] = [line(x + 245, y - 7, x + 245, y + 2, _RIVAL)]
    labels = [Label(x + 13 + 80 * k, y, text, colour=GREY, size=7) for k, text in enumerate(symbols)]
    return [*labels, *(mark for marks in symbols.values() for mark in marks)]
