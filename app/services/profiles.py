"""What each cluster of a table is, in the table's own units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Indices, Labels, Matrix, Vector
from app.tables.apply import Prepared
from app.tables.encode import Encoded, cell_value
from app.tables.plan import Feature
from app.tables.scaling import middle

_STATISTICS = ("mean", "median", "std", "min", "max", "missing")
_NOTABLE = 0.3  # standard deviations
_MOST_SUMMARIES = 100_000  # clusters times columns; past it, profiles list only what is distinctive
_BLOCK_CELLS = 1 << 19


@dataclass(frozen=True)
class Tallies:
    """What profiles are written from. The first axis is the cluster."""

    statistics: Matrix  # (k, numeric features, _STATISTICS)
    counts: list[Indices]  # for each categorical feature, (k, levels)
    sizes: Indices


def profiles(
    prepared: Prepared, clusters: Labels, squared: Vector, k: int, ids: Any, context: Context
) -> list[dict[str, Any]]:
    """`clusters` gives each prepared row its place in the result, or -1."""
    order = np.argsort(clusters.astype(np.int16), kind="stable")
    edges = np.searchsorted(clusters[order], np.arange(k + 1))
    members = [order[edges[j] : edges[j + 1]] for j in range(k)]
    source = prepared.source
    written = write_profiles(
        source.features, _tally(source, [prepared.rows(m) for m in members], context)
    )
    for profile, rows in zip(written, members, strict=True):
        profile["typical_rows"] = [
            typical_row(source, row, ids)
            for row in prepared.rows(rows[_lowest_three(squared[rows])]).tolist()
        ]
    return written


def _lowest_three(values: Vector) -> Indices:
    near = (
        np.flatnonzero(values <= np.partition(values, 2)[2])
        if len(values) > 3
        else np.arange(len(values))
    )
    return near[np.argsort(values[near], kind="stable")[:3]]


def typical_row(source: Encoded, row: int, ids: Any) -> dict[str, Any]:
    values = {
        feature.name: cell_value(feature, column, row)
        for feature, column in zip(source.features[:100], source.values, strict=False)
        if feature.kind == "category" or feature.width == 1
    }
    return {"row": row, **({} if ids is None else {"id": ids[row]}), "values": values}


def _is_number(feature: Feature) -> bool:
    return feature.kind in ("number", "date")


def _tally(source: Encoded, members: list[Indices], context: Context) -> Tallies:
    pairs = list(zip(source.features, source.values, strict=True))
    numbers = [values[:, 0] for feature, values in pairs if _is_number(feature)]
    statistics = np.empty((len(members), len(numbers), len(_STATISTICS)))

    def summarize(cluster: int) -> None:
        rows = members[cluster]
        size = _BLOCK_CELLS // (len(rows) + 1) + 1
        for first in range(0, len(numbers), size):
            block = np.array([column[rows] for column in numbers[first : first + size]], np.float64)
            statistics[cluster, first : first + size] = _statistics(block)

    context.map(summarize, range(len(members)), source.table.n_rows * len(numbers) * 10 - 2e6)
    counts = [
        np.array(
            [np.bincount(codes[rows] + 2, minlength=feature.width + 2)[2:] for rows in members]
        )
        for feature, codes in pairs
        if feature.kind == "category"
    ]
    return Tallies(statistics, counts, np.array(list(map(len, members))))


def _statistics(block: Matrix) -> Matrix:
    """For each row of the block, whose NaN are gaps."""
    if block.shape[1] == 0:
        return np.tile([np.nan] * 5 + [0], (len(block), 1))
    block.sort(axis=1)
    filled = ~np.isnan(block)
    counts = filled.sum(axis=1)
    median, divisor = middle(block, counts), np.maximum(counts, 1)
    gaps = np.where(filled, block - median[:, None], 0.0)
    lean = gaps.sum(axis=1) / divisor
    std = np.sqrt(np.maximum(np.square(gaps).sum(axis=1) / divisor - lean * lean, 0)) + 0 * median
    largest = block[np.arange(len(block)), counts - 1]
    return np.array([median + lean, median, std, block[:, 0], largest, block.shape[1] - counts]).T


def write_profiles(features: tuple[Feature, ...], tallies: Tallies) -> list[dict[str, Any]]:
    numeric = [feature for feature in features if _is_number(feature)]
    categorical = [feature for feature in features if feature.kind == "category"]
    k, sizes = len(tallies.sizes), np.maximum(tallies.sizes, 1)[:, None]
    shares = [counts / sizes for counts in tallies.counts]
    values = np.hstack([tallies.statistics[:, :, 0], *shares])
    overall, effects = _effects(values, tallies, len(numeric))
    subjects = [(f, None) for f in numeric] + [
        (f, level) for f in categorical for level in f.levels
    ]
    written = []
    for j, ranked in enumerate(np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :5].tolist()):
        distinctive = [
            {
                "column": subjects[c][0].name,
                **({"category": subjects[c][1]} if c >= len(numeric) else {}),
                "value": values.item(j, c),
                "overall": overall.item(c),
                "effect": effects.item(j, c),
            }
            for c in ranked
            if abs(effects.item(j, c)) >= _NOTABLE
        ]
        columns = (
            _summaries(numeric, categorical, tallies.statistics[j], [s[j] for s in shares])
            if k * len(features) <= _MOST_SUMMARIES
            else []
        )
        written.append(
            {
                "description": _describe(distinctive[:3]),
                "distinctive": distinctive,
                "columns": columns,
            }
        )
    return written


def _effects(values: Matrix, tallies: Tallies, numeric: int) -> tuple[Vector, Matrix]:
    """Each column's overall mean, and how many of its deviations each cluster lies from that."""
    weights = np.repeat(tallies.sizes[:, None], values.shape[1], axis=1).astype(np.float64)
    weights[:, :numeric] -= tallies.statistics[:, :, 5]
    weights /= np.maximum(weights.sum(axis=0), 1)
    overall = (np.nan_to_num(values) * weights).sum(axis=0)
    gaps = np.nan_to_num(values - overall)
    within = np.hstack(
        [
            np.nan_to_num(tallies.statistics[:, :, 2]) ** 2,
            values[:, numeric:] * (1 - values[:, numeric:]),
        ]
    )
    deviation = np.sqrt(((within + gaps * gaps) * weights).sum(axis=0))
    effects = gaps / np.where(deviation > 0, deviation, np.inf)
    # A category says something when it is common in the cluster, not when it is merely less rare.
    effects[:, numeric:] *= (effects[:, numeric:] > 0) & (values[:, numeric:] >= 0.3)
    return overall, effects


def _summaries(
    numeric: list[Feature], categorical: list[Feature], statistics: Matrix, shares: list[Vector]
) -> list[dict[str, Any]]:
    summaries: list[dict[str, Any]] = [
        {"name": feature.name, **dict(zip(_STATISTICS, row, strict=True)), "missing": int(row[-1])}
        for feature, row in zip(numeric, statistics.tolist(), strict=True)
    ]
    for feature, share in zip(categorical, shares, strict=True):
        present = np.argsort(-share, kind="stable")[: min(np.count_nonzero(share), 64)].tolist()
        summaries.append(
            {
                "name": feature.name,
                "shares": {str(feature.levels[p]): share.item(p) for p in present},
            }
        )
    return summaries


def _describe(distinctive: list[dict[str, Any]]) -> str:
    phrases = [
        f"{trait['column']} is {trait['category']} ({trait['value']:.0%} vs {trait['overall']:.0%})"
        if "category" in trait
        else f"{'high' if trait['effect'] > 0 else 'low'} {trait['column']} ({' vs '.join(_apart(trait['value'], trait['overall']))})"
        for trait in distinctive
    ]
    return ", ".join(phrases) or "close to the average in every column"


def _apart(a: float, b: float) -> tuple[str, str]:
    """Both with as few digits as show their difference."""
    if not 1e-5 < max(abs(a), abs(b)) < 1e15:
        return f"{a:.4g}", f"{b:.4g}"
    decimals = max(1 - int(np.floor(np.log10(abs(a - b)))), 0)
    return f"{a:,.{decimals}f}", f"{b:,.{decimals}f}"
