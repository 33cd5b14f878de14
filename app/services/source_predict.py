"""POST /models/{id}/predict on a `source`: results go to `output`, and their counts come back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from app.engine.context import Context
from app.errors import Unusable
from app.registry.entries import Model
from app.schemas.models import PredictOptions
from app.services.call import Call
from app.services.kinds import KINDS
from app.services.source_review import Findings, add_findings
from app.services.targets import class_order
from app.sources.files import Source
from app.sources.output import Output, claimed
from app.sources.shards import Shard
from app.tables.apply import Prepared
from app.tables.encode import encode_for
from app.tables.table import RESULT_PREFIX

_COUNTED = ("cluster", "outlier", "prediction")


def _columns(model: Model, include: Sequence[str]) -> dict[str, Any]:
    """Every file has these types, whatever its own rows would suggest."""
    if model.kind == "outliers":
        return {"score": pl.Float64, "outlier": pl.Boolean}
    if model.kind != "knn":
        by_cluster = pl.Array(pl.Float64, model.facts["k"])
        extras = {
            name: by_cluster for name in ("center_distances", "memberships") if name in include
        }
        return {"cluster": pl.Int32, "distance": pl.Float64, **extras}
    if (classes := model.facts["classes"]) is None:
        return {"prediction": pl.Float64}
    label = pl.Series(classes, strict=False).dtype
    return {"prediction": label, "probabilities": pl.Array(pl.Float64, len(classes))}


@dataclass(frozen=True)
class Prediction:
    model: Model
    include: Sequence[str]
    id_column: str | None
    output: Output | None

    def __call__(self, shard: Shard, context: Context) -> Findings:
        prepared = shard.under(self.model.plan, context)
        results = self._results(prepared, context)
        found: Findings = {"flaws": prepared.flaws}
        for column in results:
            if column.name in _COUNTED and (
                column.name != "prediction" or self.model.facts["classes"]
            ):
                found["counts"] = Counter(dict(column.value_counts().iter_rows()))
            elif column.dtype == pl.Float64:
                found["sum"] = float(column.to_numpy().sum())
        if self.output is not None:
            self.output.write(shard.part.start, self._placed(results, prepared, shard.part))
        return found

    def _results(self, prepared: Prepared, context: Context) -> pl.DataFrame:
        """For the rows that were kept."""
        columns = _columns(self.model, self.include)
        predict = KINDS[self.model.kind].predict
        answer = predict(self.model, replace(prepared, kept=None), self.include, context)
        assert answer.sheet is not None
        values = answer.body | answer.sheet.results
        return pl.DataFrame(
            pl.Series(name, values[name], dtype, strict=False) for name, dtype in columns.items()
        )

    def _placed(self, results: pl.DataFrame, prepared: Prepared, part: Source) -> pl.DataFrame:
        table, first_row = prepared.table, part.start
        numbers = pl.DataFrame({"row": np.arange(first_row, first_row + table.n_rows)})
        if prepared.kept is None:
            results = numbers.hstack(results)
        else:
            kept = results.with_columns(row=pl.Series(prepared.kept + first_row))
            results = numbers.join(kept, "row", "left", maintain_order="left")
        results = results.rename(lambda name: RESULT_PREFIX + name)
        if self.id_column is not None and self.id_column not in results.columns:
            position = table.position(self.id_column, "id_column")
            results.insert_column(1, table.column(position).alias(list(part.schema)[position]))
        return results


def predict_source(call: Call, options: PredictOptions, model: Model) -> dict[str, Any]:
    assert options.source is not None
    if "neighbors" in options.include:
        raise Unusable("not_for_source", "`include=neighbors` cannot be used with `source`.")
    if options.include and options.output is None:
        raise Unusable("not_for_source", "With `source`, `include` needs an `output`.")
    source = call.source(options.source)
    head, plan = source.head, model.plan
    id_column = options.id_column
    if id_column is None and plan.id_column is not None and head.find(plan.id_column) is not None:
        id_column = plan.id_column
    ids = [] if id_column is None else [head.position(id_column, "id_column")]
    source = source.only(encode_for(plan, head).positions + ids)
    width = plan.width + sum(
        getattr(dtype, "size", 0) for dtype in _columns(model, options.include).values()
    )
    with (
        claimed(call.sources.roots, options.output, options.source) as output,
        call.sources.runner(call.context) as runner,
    ):
        task = Prediction(model, options.include, id_column, output)
        found = runner.shards(source, width).fold(task, "predicting", add_findings)
    counts, used = list(found.get("counts", {}).items()), source.n_rows - found["flaws"].dropped
    order = class_order([value for value, _ in counts])
    summary = {
        "counts": [{"value": counts[at][0], "rows": counts[at][1]} for at in order],
        "mean": found["sum"] / used if used and "sum" in found else None,
    }
    facts = {
        name: model.facts[name] for name in ("task", "classes", "threshold") if name in model.facts
    }
    return facts | {
        "n_rows": source.n_rows,
        "summary": summary,
        "output": options.output,
        "warnings": found["flaws"].notices(),
    }
