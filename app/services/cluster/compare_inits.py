"""POST /compare-inits."""

from app.engine.kmeans.compare import Runs, repeat_fit
from app.models.kmeans import KMeansModel
from app.schemas.compare_inits import CompareOptions, CompareResponse, StartResult
from app.services.answer import Answer, ResultTable
from app.services.call import Call
from app.services.fitting import prepare_points
from app.tables.preparation.plan import Plan


def compare_inits(call: Call, options: CompareOptions) -> Answer[CompareResponse]:
    prepared, points = prepare_points(call, options)
    results = []
    for init in call.context.steps(list(dict.fromkeys(options.inits)), "comparing"):
        settings = options.fit_settings(init)
        runs = repeat_fit(points, options.k, settings, options.runs, options.seed, call.context)
        results.append(_describe(init, runs, prepared.plan))
    response = CompareResponse(
        k=options.k,
        results=results,
        center_columns=prepared.plan.center_columns,
        preparation=prepared.plan.describe(),
        n_rows=prepared.table.n_rows,
        warnings=prepared.warnings,
    )
    return Answer(response, ResultTable.of_records(results))


def _describe(init: str, runs: Runs, plan: Plan) -> StartResult:
    best = KMeansModel.of(plan, runs.best, runs.best.by_size())
    return {
        "init": init,
        "inertia_best": min(runs.inertias),
        "inertia_mean": sum(runs.inertias) / len(runs.inertias),
        "inertia_worst": max(runs.inertias),
        "stability": runs.stability,
        "iterations": runs.iterations,
        "seconds": runs.seconds,
        "inertias": runs.inertias,
        "centers": best.shown_centers().centers,
        "mean_distances": runs.best.spread.mean_distance[best.shown_order],
    }
