"""POST /compare-inits."""

from typing import Any

from app.engine.kmeans.compare import repeat_fit
from app.schemas.compare_inits import CompareOptions
from app.services.call import Answer, Call, Sheet
from app.services.center_models import center_model, points_of, shown_centers
from app.services.fitting import about_rows


def compare_inits(call: Call, options: CompareOptions) -> Answer:
    prepared, points = points_of(call, options)
    results: list[dict[str, Any]] = []
    for init in call.context.steps(list(dict.fromkeys(options.inits)), "comparing"):
        runs = repeat_fit(
            points, options.k, options.method(init), options.runs, options.seed, call.context
        )
        numbers, spread = runs.best.by_size(), runs.best.spread
        results.append(
            {
                "init": init,
                "inertia_best": min(runs.inertias),
                "inertia_mean": sum(runs.inertias) / options.runs,
                "inertia_worst": max(runs.inertias),
                "stability": runs.stability,
                "iterations": runs.iterations,
                "seconds": runs.seconds,
                "inertias": runs.inertias,
                "centers": shown_centers(center_model(prepared.plan, runs.best, numbers))[
                    "centers"
                ],
                "mean_distances": spread.mean_distance[numbers.argsort()],
            }
        )
    body = {
        "k": options.k,
        "results": results,
        "center_columns": prepared.plan.column_names,
        "preparation": prepared.plan.describe(),
    }
    table = [
        {name: value for name, value in result.items() if isinstance(value, str | float)}
        for result in results
    ]
    return Answer(body | about_rows(prepared, None), Sheet.of_records(table))
