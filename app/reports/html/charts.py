"""Charts as images, so that no text of the caller's can become markup."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.services.picture import Picture

BLUE, RED, GREY = "#1f5fa8", "#c5322d", "#9aa3ad"
# Past ten clusters the colours come round again, darker or lighter and with another shape.
_COLORS = (
    "#1f77b4",
    "#f08000",
    "#2ca02c",
    "#d62728",
    "#8e5bbf",
    "#17b1c4",
    "#e066b8",
    "#a8a400",
    "#7a4a3a",
    "#555f6b",
)
_SHADES = [
    to_hex(tuple(np.multiply(to_rgb(color), kept) + added))
    for kept, added in ((1, 0), (0.55, 0), (0.55, 0.45))
    for color in _COLORS
]
_SHAPES = (("o", "●"), ("^", "▲"), ("s", "■"), ("D", "◆"), ("v", "▼"))
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "svg.hashsalt": "kindred",
}
warnings.filterwarnings("ignore", "Glyph .* missing from font")


@dataclass
class Chart:
    title: str
    note: str = ""
    source: str = ""  # a data: URL


def swatch(cluster: int) -> tuple[str, str]:
    return _SHADES[cluster % len(_SHADES)], _SHAPES[cluster // 10 % len(_SHAPES)][1]


def short(name: object, length: int = 22) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-(length // 2) :]}"


@contextmanager
def drawing(chart: Chart, height: float = 3.6, width: float = 4.8) -> Iterator[Axes]:
    """Narrow enough that its text is still legible on a phone."""
    with matplotlib.rc_context(_STYLE):
        figure, stream = Figure((width, height), layout="constrained"), io.BytesIO()
        yield figure.subplots()
        figure.savefig(stream, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    chart.source = "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


@contextmanager
def _mapping(chart: Chart, picture: Picture) -> Iterator[tuple[Axes, dict[str, Any]]]:
    if len(picture.rows) < picture.total:
        chart.note = (
            f"The plot is a sample: {len(picture.rows):,} of {picture.total:,} rows. {chart.note}"
        )
    with drawing(chart, 4.4) as axes:
        yield (
            axes,
            {
                "s": np.clip(9000 / len(picture.rows), 6, 34),
                "linewidths": 0,
                "alpha": 0.7,
                "rasterized": True,
            },
        )
        axes.set(
            xlabel=textwrap.fill(short(picture.axis_names[0], 90), 54),
            ylabel=textwrap.fill(short(picture.axis_names[1], 90), 48),
        )
        axes.locator_params(nbins=5)
        if not picture.axis_names[1]:
            axes.set_yticks([])


def _xy(picture: Picture, chosen: Any) -> tuple[Any, Any]:
    return picture.points[chosen, 0], picture.points[chosen, 1]


def _label(axes: Axes, points: Any, texts: Sequence[object], **style: Any) -> None:
    """Each text at its point, unless it would cover an earlier one."""
    corner, size = np.array([axes.get_xlim(), axes.get_ylim()]).T
    taken = np.empty((0, 2))
    for point, text in zip(points, map(str, texts), strict=False):
        at = (point - corner) / (size - corner)
        if not (np.abs(taken - at) < [0.024 * len(text) + 0.012, 0.04]).all(axis=1).any():
            taken = np.vstack([taken, at])
            halo = [patheffects.withStroke(linewidth=3, foreground="white")]
            axes.annotate(text, point, ha="center", path_effects=halo, **style)


def cluster_map(picture: Picture, labels: Any, numbers: Sequence[int]) -> Chart:
    chart = Chart("The rows in two dimensions", "Numbers mark the centres.")
    with _mapping(chart, picture) as (axes, dots):
        for shape, (marker, _) in enumerate(_SHAPES):
            chosen = (labels >= 0) & (labels // 10 % len(_SHAPES) == shape)
            if chosen.any():
                axes.scatter(
                    *_xy(picture, chosen),
                    c=np.take(_SHADES, labels[chosen] % len(_SHADES)),
                    marker=marker,
                    **dots,
                )
        axes.scatter(*_xy(picture, labels < 0), c="black", marker="x", s=14, linewidths=0.8)
        for ends in () if picture.strokes is None else picture.strokes[:200]:
            axes.plot(*ends.T, color="black", linewidth=1.6)
        _label(axes, picture.marks, numbers[:200], va="center", fontweight="bold", fontsize=11)
    return chart


def outlier_map(picture: Picture, flagged: Any, strangest: Sequence[int]) -> Chart:
    chart = Chart(
        "The rows in two dimensions",
        "Outliers are red, and the strangest carry their row. One may look ordinary here and be strange in other columns.",
    )
    with _mapping(chart, picture) as (axes, dots):
        axes.scatter(*_xy(picture, ~flagged), c=GREY, **dots)
        dots.update(s=max(dots["s"], 16), alpha=0.9)
        axes.scatter(*_xy(picture, flagged), c=RED, **dots)
        _label(
            axes,
            picture.points[picture.rows.searchsorted(strangest)],
            strangest,
            xytext=(0, 5),
            textcoords="offset points",
            fontsize=9,
        )
    return chart


def sizes(numbers: Sequence[int], counts: Sequence[int]) -> Chart:
    chart = Chart("Cluster sizes", f"The first 60 of {len(numbers):,}." * (len(numbers) > 60))
    numbers, counts = numbers[:60], counts[:60]
    with drawing(chart, 4.4 if len(numbers) > 8 else 1.2 + 0.4 * len(numbers)) as axes:
        bars = axes.barh(numbers, counts, color=[swatch(number)[0] for number in numbers])
        if len(numbers) <= 20:
            axes.bar_label(bars, [f"{count:,}" for count in counts], padding=3)
        axes.set(
            xlabel="Rows", ylabel="Cluster", yticks=numbers[:: len(numbers) // 21 + 1], xmargin=0.14
        )
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.invert_yaxis()
    return chart


def heat(
    chart: Chart,
    values: Any,
    rows: Sequence[object],
    columns: Sequence[object],
    names: tuple[str, str],
    limit: float | None,
) -> Chart:
    """With a `limit`, red above zero and blue below; without, counts."""
    with drawing(
        chart, min(1.5 + 0.3 * len(rows), 7.5), 4.8 + 0.06 * max(len(columns) - 10, 0)
    ) as axes:
        shading = (
            {"cmap": "Blues", "vmin": 0}
            if limit is None
            else {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
        )
        image = axes.imshow(values, aspect="auto", interpolation="none", **shading)  # type: ignore[arg-type]
        step, slanted = len(columns) // 13 + 1, max(len(str(name)) for name in columns) > 3
        step = 1 if slanted else step
        axes.set_xticks(
            range(0, len(columns), step),
            [short(name, 14) for name in columns[::step]],
            rotation=90 * slanted,
            fontsize=9,
        )
        axes.set_yticks(range(len(rows)), [short(name, 24) for name in rows], fontsize=9)
        axes.set(xlabel=names[0], ylabel=names[1])
        if len(columns) > 10:
            axes.figure.colorbar(image, aspect=30, pad=0.02)
        for (row, column), value in np.ndenumerate(values) if len(columns) <= 10 else ():
            dark = abs(value) > 0.6 * (limit or values.max())
            text = (
                f"{value:+z.1f}"
                if limit
                else f"{value:,}"
                if value < 10_000
                else f"{value / 1000:,.0f}k"
            )
            axes.text(
                column,
                row,
                text,
                ha="center",
                va="center",
                fontsize=8,
                color="white" if dark else "black",
            )
    return chart


def curve(
    chart: Chart,
    lines: dict[str, tuple[Any, Any, Any]],
    pick: int | None,
    level: float | None = None,
    height: float = 3.6,
) -> Chart:
    """Each line is its values of k, its figures, and their spread or None."""
    with drawing(chart, height) as axes:
        for (name, (ks, values, spread)), color in zip(lines.items(), _COLORS, strict=False):
            values = np.array(values, np.float64)
            axes.plot(
                ks, values, marker="o", markersize=3.5 * (len(ks) < 50), color=color, label=name
            )
            if spread is not None:
                axes.fill_between(
                    ks,
                    values - np.array(spread, float),
                    values + np.array(spread, float),
                    color=color,
                    alpha=0.14,
                    linewidth=0,
                )
        if pick is not None:
            axes.axvline(pick, color=RED, linestyle="--", linewidth=1.2)
        if level is not None:
            axes.axhline(level, color=GREY, linestyle=":", label="baseline")
        if len(lines) > 1 or level is not None:
            axes.figure.legend(loc="outside upper center", ncols=3)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("k")
    return chart


def score_histogram(scores: Any, threshold: float) -> Chart:
    chart = Chart("Scores", "The dashed line is the cut.")
    low, high = min(scores.min(), threshold), max(scores.max(), threshold)
    stretched = low > 0 and high > 30 * low
    with drawing(chart, 4.4) as axes:
        edges = (
            np.geomspace(low, high, 51)
            if stretched
            else np.linspace(low, max(high, low + 1e-6 * (abs(low) or 1)), 51)
        )
        for part, color in ((scores[scores < threshold], GREY), (scores[scores >= threshold], RED)):
            axes.stairs(np.histogram(part, edges)[0], edges, fill=True, color=color)
        axes.axvline(threshold, color="black", linestyle="--", linewidth=1.2)
        axes.set(
            xlabel="Score (higher is stranger)",
            ylabel="Rows",
            xscale="log" if stretched else "linear",
        )
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        for axis in (axes.yaxis, *[axes.xaxis] * int(stretched)):
            axis.set_major_formatter("{x:,g}")
    return chart


def against_actual(actual: Any, predicted: Any, total: int) -> Chart:
    note = f"The plot is a sample: {len(actual):,} of {total:,} rows. " * (len(actual) < total)
    chart = Chart("Predicted against actual", note + "Each row was predicted while held out.")
    with drawing(chart) as axes:
        axes.scatter(actual, predicted, s=10, c=BLUE, alpha=0.35, linewidths=0, rasterized=True)
        axes.axline((actual[0], actual[0]), slope=1, color="black", linewidth=1)
        axes.set(xlabel="Actual", ylabel="Predicted")
        axes.locator_params(nbins=5)
    return chart


def error_spread(names: Sequence[str], errors: Sequence[Sequence[float]]) -> Chart:
    chart, lowest = Chart("Error of each run", "A dot for each run."), min(map(min, errors))
    with drawing(chart, 1 + 0.32 * len(names)) as axes:
        for place, runs in enumerate(errors):
            above = (np.array(runs) / lowest - 1) * 100 if lowest > 0 else np.array(runs)
            axes.plot(
                [above.min(), above.max()],
                [place, place],
                color="#b7d4ea",
                linewidth=5,
                solid_capstyle="round",
            )
            axes.plot(above, np.full(len(above), place), "o", color=BLUE, markersize=4)
        axes.set_yticks(range(len(names)), names)
        axes.set_xlabel("% above the lowest error found" if lowest > 0 else "Error")
        axes.invert_yaxis()
    return chart
