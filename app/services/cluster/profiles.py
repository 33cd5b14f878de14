"""What each cluster of a table is, in the table's own units."""

import numpy as np

from app.engine.arrays import Cube, Matrix, Vector
from app.engine.context import Context, current_context
from app.engine.kernels.moments import COUNT, LEAST, MEAN, MOST, SCATTER, WEIGHT
from app.schemas.cluster_response import ColumnSummary, Distinction, Profile, Rule
from app.services.cluster.cluster_statistics import (
    ClusteredRows,
    ClusterStatistics,
    cluster_medians,
    gather_statistics,
)
from app.services.cluster.rules import find_rules
from app.services.cluster.typical import TypicalRows
from app.tables.columns.role import FEW_LEVELS
from app.tables.preparation.plan import Feature
from app.wording import numerals_apart

_NOTABLE = 0.3  # standard deviations, below which a reader would see no difference
_COMMON = 0.3  # a category says something when it is common in a cluster, not merely less rare
_MOST_DISTINCTIONS, _IN_DESCRIPTION = 5, 3  # as many as a reader takes in, and as fit on a line
_FIGURE_BYTES = 150  # by cluster, for a number or a level
_MOST_SUMMARIES = 100_000  # clusters times columns; past it, profiles list only what is distinctive
_DIRECTIONS = {
    "date": ("early", "late"),
    "latitude": ("southern", "northern"),
    "longitude": ("western", "eastern"),
}


def profiles(rows: ClusteredRows, typical: TypicalRows, context: Context) -> list[Profile]:
    prepared, features = rows.prepared, rows.shown.features
    summarised = len(rows.centers) * len(features) <= _MOST_SUMMARIES
    members = [prepared.rows(places if summarised else places[:0]) for places in rows.members]
    statistics = gather_statistics(rows, context)
    medians = cluster_medians(rows.numbers, members, rows.weights, context)
    return write_profiles(features, statistics, medians, typical, find_rules(rows, context))


def _figures(statistics: ClusterStatistics, medians: Matrix) -> Cube:
    """By cluster and number, stack the mean, median, deviation, least, most and gaps."""
    moments = statistics.moments.transpose(2, 0, 1)
    deviations = np.sqrt(moments[SCATTER] / _or_one(moments[WEIGHT]))
    known = np.where(moments[WEIGHT] > 0, [moments[MEAN], medians, deviations], np.nan)
    gaps = statistics.sizes[:, None] - moments[COUNT]
    return np.stack([*known, moments[LEAST], moments[MOST], gaps], axis=-1)


def _or_one(weights: Matrix) -> Matrix:
    return np.where(weights > 0, weights, 1.0)


def _profile_bytes(feature: Feature) -> int:
    """Estimate what a feature adds to each cluster's profile, in which its words may be repeated."""
    words = len(feature.name) + max((len(str(level)) for level in feature.levels), default=0)
    return _FIGURE_BYTES * max(len(feature.levels), 1) + words


def write_profiles(
    features: tuple[Feature, ...],
    statistics: ClusterStatistics,
    medians: Matrix,
    typical: TypicalRows,
    rules: list[Rule | None],
) -> list[Profile]:
    k, context = len(statistics.sizes), current_context()
    context.reserve(k * sum(_profile_bytes(feature) for feature in features))
    contrast = _Contrast(features, statistics, medians)
    summarised = k * len(features) <= _MOST_SUMMARIES
    written: list[Profile] = []
    for cluster in range(k):
        context.check()
        traits = contrast.distinctions(cluster)
        phrases = ", ".join(phrase for _, phrase in traits[:_IN_DESCRIPTION])
        written.append(
            {
                "description": phrases or "close to the average in every column",
                "weight": statistics.weights.item(cluster),
                "distinctive": [trait for trait, _ in traits],
                "columns": contrast.summaries(cluster) if summarised else [],
                "effects": contrast.effects(cluster) if summarised else [],
                "typical_rows": typical[cluster],
            }
        )
        if (rule := rules[cluster]) is not None:
            written[-1]["rule"] = rule
    return written


class _Contrast:
    """Each cluster beside all rows. Its columns are the numbers, and then the categories' levels."""

    def __init__(
        self, features: tuple[Feature, ...], statistics: ClusterStatistics, medians: Matrix
    ) -> None:
        self._numeric = [feature for feature in features if feature.is_number]
        self._categorical = [feature for feature in features if feature.kind == "category"]
        self._levels = [
            (feature, level) for feature in self._categorical for level in feature.levels
        ]
        self._figures, totals = _figures(statistics, medians), statistics.weights[:, None]
        with_levels = zip((f for f in features if f.keys), statistics.level_weights, strict=True)
        self._shares = {f.name: weights / _or_one(totals) for f, weights in with_levels}
        shares = [self._shares[feature.name] for feature in self._categorical]
        self._values = np.hstack([self._figures[:, :, 0], *shares])
        weights = np.repeat(totals, self._values.shape[1], axis=1)
        weights[:, : len(self._numeric)] = statistics.moments[:, :, WEIGHT]
        variances = np.hstack([self._figures[:, :, 2] ** 2, *(p * (1 - p) for p in shares)])
        self._overall, self._effects = effect_sizes(self._values, variances, weights)
        hot = slice(len(self._numeric), None)
        is_common = (self._effects[:, hot] > 0) & (self._values[:, hot] >= _COMMON)
        self._effects[:, hot] = np.where(is_common, self._effects[:, hot], 0.0)
        ranked = np.argsort(-np.abs(self._effects), axis=1, kind="stable")
        self._ranked = ranked[:, :_MOST_DISTINCTIONS].tolist()

    def distinctions(self, cluster: int) -> list[tuple[Distinction, str]]:
        """List the numbers and categories in which a cluster differs most, each with a phrase."""
        notable = (
            c for c in self._ranked[cluster] if abs(self._effects.item(cluster, c)) >= _NOTABLE
        )
        return [self._distinction(cluster, column) for column in notable]

    def _distinction(self, cluster: int, column: int) -> tuple[Distinction, str]:
        value, overall = self._values.item(cluster, column), self._overall.item(column)
        effect = self._effects.item(cluster, column)
        if column >= len(self._numeric):
            feature, level = self._levels[column - len(self._numeric)]
            trait = Distinction(
                column=feature.name, category=level, value=value, overall=overall, effect=effect
            )
            return trait, f"{feature.name} is {level} ({value:.0%} vs {overall:.0%})"
        feature = self._numeric[column]
        own, usual = feature.figure(value), feature.figure(overall)
        trait = Distinction(column=feature.name, value=own, overall=usual, effect=effect)
        both = f"{own} vs {usual}"
        if isinstance(own, float) and isinstance(usual, float):
            both = " vs ".join(numerals_apart(own, usual))
        if feature.kind == "ordinal":
            both = f"about {feature.cell(round(value))}: {both}"
        direction = _DIRECTIONS.get(feature.kind, ("low", "high"))[effect > 0]
        return trait, f"{direction} {feature.name} ({both})"

    def effects(self, cluster: int) -> list[float]:
        effects: list[float] = self._effects[cluster, : len(self._numeric)].tolist()
        return effects

    def summaries(self, cluster: int) -> list[ColumnSummary]:
        summaries: list[ColumnSummary] = []
        for feature, figures in zip(self._numeric, self._figures[cluster].tolist(), strict=True):
            mean, median, std, low, high, gaps = figures
            summaries.append(
                {
                    "name": feature.name,
                    "mean": feature.figure(mean),
                    "median": feature.figure(median),
                    "std": std,
                    "min": feature.figure(low),
                    "max": feature.figure(high),
                    "missing": int(gaps),
                }
            )
            if feature.kind == "ordinal":
                shares = self._shares[feature.name][cluster].tolist()
                summaries[-1]["shares"] = dict(zip(map(str, feature.levels), shares, strict=True))
        for feature in self._categorical:
            share = self._shares[feature.name][cluster]
            present = np.argsort(-share, kind="stable")[: min(np.count_nonzero(share), FEW_LEVELS)]
            named = {str(feature.levels[p]): share.item(p) for p in present.tolist()}
            summaries.append({"name": feature.name, "shares": named})
        return summaries


def effect_sizes(means: Matrix, variances: Matrix, weights: Matrix) -> tuple[Vector, Matrix]:
    """Find each column's overall mean, and how many of its deviations each cluster (row) lies from that."""
    weights = weights / _or_one(weights.sum(axis=0))
    overall = (np.nan_to_num(means) * weights).sum(axis=0)
    gaps = np.nan_to_num(means - overall)
    deviation = np.sqrt(((np.nan_to_num(variances) + gaps * gaps) * weights).sum(axis=0))
    return overall, gaps / np.where(deviation > 0, deviation, np.inf)
