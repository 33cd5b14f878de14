"""POST /cross-validate for k-means: held-out error, and prediction strength to pick k."""

import numpy as np

from app.engine.kernels.jit import Data, Indices, Matrix
from app.engine.kmeans.clustering import Clustering, Method
from app.engine.kmeans.fit import fit_kmeans
from app.engine.kmeans.nearest import nearest_centers
from app.engine.kmeans.starts.common import Tuning
from app.engine.points import Points, distinct_rows
from app.engine.validation.scores import prediction_strength
from app.schemas.cross_validate import SPLITTERS, CrossValidateOptions
from app.services.call import Answer, Call
from app.services.center_models import center_model
from app.services.fitting import about_rows, recipe_of, register
from app.services.folding import check_largest_k, design_folds, summarize_trials, trials_sheet
from app.tables.prepare import Preparer

_STRONG = 0.8  # the threshold that Tibshirani and Walther advise
_QUICK = Method(tuning=Tuning("fast"))


def cross_validate_kmeans(call: Call, options: CrossValidateOptions) -> Answer:
    table, context = call.table(options, options.dataset), call.context
    preparer = Preparer(table, recipe_of(options, table, *SPLITTERS), context)
    whole = preparer.prepare()
    n = len(whole.matrix)
    design = design_folds(options, whole, np.arange(n), np.zeros(n, np.int32), context)
    splits = [(design.rows[a], design.rows[b]) for folds in design.rounds for a, b in folds]
    largest = min(len(distinct_rows(whole.matrix[training], context)[1]) for training, _ in splits)
    smallest_fold = min(len(held_out) for _, held_out in splits)
    ks = (
        list(range(1, min(max(smallest_fold // 3, 2), largest, 12) + 1))
        if isinstance(options.k, str)
        else sorted(set(options.k))
    )
    check_largest_k(ks[-1], largest, "distinct rows")

    def fit(rows: Data, k: int, method: Method = _QUICK) -> Clustering:
        points = Points.of(rows, context, spherical=options.metric == "cosine")
        return fit_kmeans(points, k, method, np.random.default_rng(options.seed), context)

    def run(split: tuple[Indices, Indices], ks: list[int]) -> Matrix:
        """For each k, the held-out error per row and the prediction strength."""
        matrix = preparer.prepare(whole.rows(split[0])).matrix if preparer.learns else whole.matrix
        training, held_out = matrix[split[0]], matrix[split[1]]
        distinct, figures = len(distinct_rows(held_out, context)[1]), []
        for k in ks:
            predicted, squared = nearest_centers(held_out, fit(training, k).centers, context)
            strength = (
                prediction_strength(fit(held_out, k).labels, predicted, k)
                if k <= distinct
                else np.nan
            )
            figures.append((squared.mean(), 1.0 if k == 1 else strength))
        return np.array(figures)

    figures = np.array(
        context.map(
            lambda split: run(split, [*ks, 1]), splits, np.inf if whole.matrix.size < 2e6 else 0
        )
    )
    *results, baseline = summarize_trials([{"k": k} for k in [*ks, 1]], figures[:, :, 0])
    strengths = np.nan_to_num(figures[:, :-1, 1])
    for result, strength in zip(results, strengths.mean(axis=0).tolist(), strict=True):
        result["prediction_strength"] = strength
    strong = np.flatnonzero(strengths.mean(axis=0) >= _STRONG)
    best = results[strong[-1] if len(strong) else strengths.mean(axis=0).argmax()]
    test = None
    if len(design.test_rows):
        test = {
            "n_rows": len(design.test_rows),
            "score": run((design.rows, design.test_rows), [best["k"]])[0, 0],
        }
    final = fit(whole.matrix, best["k"], Method())
    body = register(call, options, center_model(whole.plan, final, final.by_size())) | {
        "model": "kmeans",
        "task": "clustering",
        "scoring": "held_out_error",
        "n_folds": len(splits),
        "best": best,
        "baseline": baseline["mean"],
        "test": test,
        "confusion": None,
        "results": results,
        "preparation": whole.plan.describe(),
    }
    return Answer(body | about_rows(whole, None, design.notices), trials_sheet(results))
