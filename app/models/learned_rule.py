"""A learned rule among the parts of a model's file."""

from collections.abc import Mapping
from typing import Annotated, TypedDict

import numpy as np
from pydantic import Field

from app.engine.arrays import Indices
from app.engine.kernels.neighbors.kriging import Covariance
from app.engine.learned.fit import Columns
from app.engine.learned.knots import MOST_KNOTS, Knots
from app.engine.learned.metric import LEAST_NOISE, Metric
from app.engine.learned.predictor import Rule
from app.engine.learned.trend import Link, Trend
from app.models.container import Arrays
from app.models.parts import COORDINATE, NO_OTHER_FIELDS, PartReader, require
from app.models.training_rows import RowCount
from app.tables.preparation.plan import Plan

_LARGEST = 1e6  # of a height, a mixing or a coefficient; learning cannot take one so far
_LARGEST_CURVE = 1e150
_LARGEST_LOG = 330


@NO_OTHER_FIELDS
class RuleFacts(TypedDict):
    n_rows: RowCount
    noise: Annotated[float, Field(ge=LEAST_NOISE, lt=1e12)]
    smoothness: Annotated[float, Field(ge=0, le=1)]
    trust: Annotated[float, Field(ge=-1, le=2)]
    link: Link | None  # None without a trend
    ceiling: Annotated[float, Field(ge=-1000, le=_LARGEST_LOG)]


def columns_of(plan: Plan) -> Columns:
    return Columns.of(plan.column_ranks, plan.categories or (), plan.has_one_unit)


def importance_of(rule: Rule, plan: Plan) -> Mapping[str, float]:
    """Give each input column's share, the largest first. A location's two have half each."""
    shares = {
        name: float(rule.importance[columns].sum()) / len(names)
        for names, columns in plan.attributes.items()
        for name in names
    }
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def rule_parts(rule: Rule) -> tuple[RuleFacts, Arrays]:
    metric, trend = rule.metric, rule.trend
    facts = RuleFacts(
        n_rows=rule.n_rows,
        noise=metric.covariance.noise,
        smoothness=metric.covariance.smoothness,
        trust=metric.trust,
        link=None if trend is None else trend.link,
        ceiling=0.0 if trend is None else trend.ceiling,
    )
    arrays: Arrays = {
        "knots": rule.knots.values,
        "n_knots": rule.knots.counts,
        "metric_columns": metric.columns,
        "metric_heights": metric.heights,
        "metric_axes": metric.axes,
        "mixing": metric.mixing,
        "mean": rule.mean,
        "blend": rule.blend,
        "importance": rule.importance,
        "limits": rule.limits,
    }
    if trend is not None:
        arrays |= {"trend_columns": trend.columns, "trend_heights": trend.heights}
    return facts, arrays


def read_rule(reader: PartReader, facts: RuleFacts, n_classes: int) -> Rule:
    reader.sizes["c"] = max(n_classes, 1)
    values = reader.array("knots", "dh", limit=COORDINATE)
    knots = Knots(values, _below(reader, "n_knots", "d", reader.sizes["h"] + 1))
    require(knots.counts.min() >= 2 and reader.sizes["h"] <= MOST_KNOTS)
    metric = Metric(
        _below(reader, "metric_columns", "e", reader.sizes["d"]),
        reader.array("metric_heights", "eh", np.float32, limit=_LARGEST),
        _below(reader, "metric_axes", "e", reader.sizes["e"]),
        reader.array("mixing", "xx", np.float32, limit=_LARGEST),
        Covariance(facts["noise"], facts["smoothness"]),
        facts["trust"],
    )
    require(len(metric.mixing) <= metric.width <= reader.sizes["d"])
    trend = None
    if (link := facts["link"]) is not None:
        require((link == "softmax") == (n_classes > 0))
        columns = _below(reader, "trend_columns", "t", reader.sizes["d"])
        heights = reader.array("trend_heights", "thc", limit=_LARGEST_CURVE)
        trend = Trend(columns, heights, link, facts["ceiling"])
    mean = reader.array("mean", "c", limit=COORDINATE)
    require(not n_classes or 0 <= mean.min() <= mean.max() <= 1)
    blend, importance = reader.array("blend", "4", limit=_LARGEST), reader.array("importance", "d")
    limits = reader.array("limits", "2", limit=COORDINATE)
    require(limits.tolist() == [0, n_classes] if n_classes else limits[0] <= limits[1])
    return Rule(knots, trend, metric, mean, blend, importance, limits, facts["n_rows"])


def _below(reader: PartReader, name: str, size: str, stop: int) -> Indices:
    numbers = reader.array(name, size, np.int64)
    require(numbers.min() >= 0 and numbers.max() < stop)
    return numbers
