"""A prediction on a `source`: results by row go to `output`, and their counts come back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from app.engine.context import Context
from app.engine.drift import Tally
from app.models.base import Model
from app.schemas.models import PredictOptions, PredictResponse, ResultSummary, SourcePrediction
from app.services.call import Call
from app.services.drift import report_drift, tally_of
from app.services.source.support import READING_ROWS, check_extras, check_options
from app.sources.files import Source
from app.sources.output import Output
from app.sources.shards import Shard
from app.tables.preparation.apply import Prepared
from app.tables.preparation.data_issues import DataIssues
from app.tables.preparation.encode import encode_for
from app.tables.table import RESULT_PREFIX
from app.tables.target import class_order

_SUPPORTED = (*READING_ROWS, "output", "include", "k", "max_distance")


@dataclass(frozen=True)
class _Totals:
    issues: DataIssues
    tally: Tally | None
    counts: Counter[Any] = field(default_factory=Counter)
    total: float = 0.0  # of the column whose mean is given
    summed_rows: int = 0

    def __add__(self, later: _Totals) -> _Totals:
        return _Totals(
            self.issues + later.issues,
            self.tally and later.tally and self.tally + later.tally,
            self.counts + later.counts,
            self.total + later.total,
            self.summed_rows + later.summed_rows,
        )

    def summary(self) -> ResultSummary:
        values = list(self.counts)
        ordered = [values[place] for place in class_order(values)]
        return {
            "counts": [{"value": value, "rows": self.counts[value]} for value in ordered],
            "mean": self.total / self.summed_rows if self.summed_rows else None,
        }


@dataclass(frozen=True)
class PredictShard:
    model: Model
    include: Sequence[str]
    id_column: str | None
    output: Output | None

    def __call__(self, shard: Shard, context: Context) -> _Totals:
        prepared = shard.under(self.model.plan, context)
        prediction = self.model.predict(prepared, self.include, context)
        values, columns = prediction.output_values(), self.model.output_columns(self.include)
        results = pl.DataFrame(
            pl.Series(column.name, values[column.name], column.dtype, strict=False)
            for column in columns
        )
        totals = _Totals(prepared.issues, tally_of(self.model, prepared))
        for column, series in zip(columns, map(pl.Series.drop_nulls, results), strict=True):
            if column.summary == "counts":
                totals = replace(totals, counts=Counter(dict(series.value_counts().iter_rows())))
            elif column.summary == "mean":
                totals = replace(
                    totals, total=float(series.to_numpy().sum()), summed_rows=len(series)
                )
        if self.output is not None:
            self.output.write(shard.part.start, self._placed(results, prepared, shard.part))
        return totals

    def _placed(self, results: pl.DataFrame, prepared: Prepared, part: Source) -> pl.DataFrame:
        """Give the results each row's number and id."""
        table, first_row = prepared.table, part.start
        numbers = pl.DataFrame({"row": np.arange(first_row, first_row + table.n_rows)})
        results = numbers.hstack(results).rename(lambda name: RESULT_PREFIX + name)
        if self.id_column is not None and self.id_column not in results.columns:
            position = table.position(self.id_column, "id_column")
            results.insert_column(1, table.column(position).alias(list(part.schema)[position]))
        return results


def predict_source(
    call: Call, options: PredictOptions, model_id: str, model: Model
) -> PredictResponse:
    assert options.source is not None
    check_options(options, _SUPPORTED)
    check_extras(type(model), options.include, options.output)
    source = call.source(options.source)
    head, plan, id_column = source.head, model.plan, options.id_column
    if id_column is None and plan.id_column is not None and head.find(plan.id_column) is not None:
        id_column = plan.id_column
    ids = [] if id_column is None else [head.position(id_column, "id_column")]
    source = source.only(encode_for(plan, head).positions + ids)
    columns = model.output_columns(options.include)
    width = plan.width + sum(getattr(column.dtype, "size", column.width) for column in columns)
    with (
        call.output(options.output, options.source) as output,
        call.sources.runner(call.context) as runner,
    ):
        predict = PredictShard(model, options.include, id_column, output)
        totals = runner.shards(source, width).map_reduce(predict, "predicting")
    response = PredictResponse(
        model_id=model_id,
        on_source=SourcePrediction(
            legend=model.legend(), summary=totals.summary(), output=options.output
        ),
        n_rows=source.n_rows,
        warnings=totals.issues.warnings(),
    )
    report_drift(response, model, totals.tally, call.drift, model_id)
    return response
