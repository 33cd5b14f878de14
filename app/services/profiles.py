"""What each cluster of a table is, in the table's own units."""

from typing import Any

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Cube, Labels, Matrix, Vector
from app.engine.kernels.moments import COUNT, LEAST, MEAN, MOST, SCATTER
from app.services.tallies import (
    Tallies,
    cluster_medians,
    is_number,
    members_of,
    numeric_columns,
    tally,
)
from app.tables.apply import Prepared
from app.tables.plan import Feature

_STATISTICS = ("mean", "median", "std", "min", "max", "missing")
_NOTABLE = 0.3  # standard deviations
_MOST_SUMMARIES = 100_000  # clusters times columns; past it, profiles list only what is distinctive


def profiles(
    prepared: Prepared, labels: Labels, squared: Vector, k: int, ids: Any, context: Context
) -> list[dict[str, Any]]:
    members, source = members_of(labels, k), prepared.source
    columns = numeric_columns(source)
    summarised = k * len(source.features) <= _MOST_SUMMARIES
    rows = [prepared.rows(places if summarised else places[:0]) for places in members]
    tallies = tally(prepared, labels, members, squared, ids, context)
    return write_profiles(source.features, tallies, cluster_medians(columns, rows, context))


def _statistics(tallies: Tallies, medians: Matrix) -> Cube:
    """(k, numeric features, _STATISTICS)."""
    moments = tallies.moments.transpose(2, 0, 1)
    deviations = np.sqrt(moments[SCATTER] / np.maximum(moments[COUNT], 1))
    known = np.where(moments[COUNT] > 0, [moments[MEAN], medians, deviations], np.nan)
    gaps = tallies.sizes[:, None] - moments[COUNT]
    return np.stack([*known, moments[LEAST], moments[MOST], gaps], axis=-1)


def write_profiles(
    features: tuple[Feature, ...], tallies: Tallies, medians: Matrix
) -> list[dict[str, Any]]:
    statistics = _statistics(tallies, medians)
    numeric = [feature for feature in features if is_number(feature)]
    categorical = [feature for feature in features if feature.kind == "category"]
    k, sizes = len(tallies.sizes), np.maximum(tallies.sizes, 1)[:, None]
    shares = [counts / sizes for counts in tallies.counts]
    values = np.hstack([statistics[:, :, 0], *shares])
    weights = np.repeat(tallies.sizes[:, None], values.shape[1], axis=1).astype(np.float64)
    weights[:, : len(numeric)] = tallies.moments[:, :, COUNT]
    variances = np.hstack([statistics[:, :, 2] ** 2, *(share * (1 - share) for share in shares)])
    overall, effects = effect_sizes(values, variances, weights)
    # A category says something when it is common in the cluster, not when it is merely less rare.
    hot = slice(len(numeric), None)
    effects[:, hot] *= (effects[:, hot] > 0) & (values[:, hot] >= 0.3)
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
            _summaries(numeric, categorical, statistics[j], [s[j] for s in shares])
            if k * len(features) <= _MOST_SUMMARIES
            else []
        )
        written.append(
            {
                "description": _describe(distinctive[:3]),
                "distinctive": distinctive,
                "columns": columns,
                "typical_rows": [row for _, row in tallies.typical[j]],
            }
        )
    return written


def effect_sizes(means: Matrix, variances: Matrix, weights: Matrix) -> tuple[Vector, Matrix]:
    """Each column's overall mean, and how many of its deviations each cluster (row) lies from that."""
    weights = weights / np.maximum(weights.sum(axis=0), 1)
    overall = (np.nan_to_num(means) * weights).sum(axis=0)
    gaps = np.nan_to_num(means - overall)
    deviation = np.sqrt(((np.nan_to_num(variances) + gaps * gaps) * weights).sum(axis=0))
    return overall, gaps / np.where(deviation > 0, deviation, np.inf)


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
