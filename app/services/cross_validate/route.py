"""POST /cross-validate."""

from app.models.knn import KnnModel
from app.schemas.cross_validate import CrossValidateOptions, CrossValidateResponse
from app.services.answer import Answer, ResultTable
from app.services.call import Call
from app.services.cross_validate.fitted import with_importance
from app.services.cross_validate.kmeans import KMeansEstimator
from app.services.cross_validate.knn import KnnEstimator
from app.services.cross_validate.validation import validate
from app.services.fitting import register

_ESTIMATORS: dict[str, type[KnnEstimator | KMeansEstimator]] = {
    "knn": KnnEstimator,
    "kmeans": KMeansEstimator,
}


def cross_validate(call: Call, options: CrossValidateOptions) -> Answer[CrossValidateResponse]:
    table = call.table(options, options.dataset)
    estimator = _ESTIMATORS[options.model](table, options, call.context)
    held_out = validate(estimator, estimator.splits)
    validation = held_out.validation
    final = estimator.refit(validation.results.index(validation.best))
    response = CrossValidateResponse(
        model=options.model,
        method=validation.best.get("method"),
        importance=final.importance,
        n_folds=sum(folds.count for folds in estimator.splits.rounds),
        validation=validation,
        dropped_columns=final.dropped,
        preparation=final.model.plan.describe(),
        n_rows=table.n_rows,
        warnings=final.warnings + estimator.splits.warnings,
    )
    register(call, options, final.model, response)
    if options.wants_report and options.model == "knn":
        model = KnnModel.for_classifying(final.model)
        held_out = with_importance(held_out, model, options.seed, call.context)
    return Answer(response, ResultTable.of_records(validation.results), held_out=held_out)
