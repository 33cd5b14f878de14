"""k-means under cross-validation: held-out error, and prediction strength to pick k."""

from collections.abc import Sequence

import numpy as np

from app.engine.arrays import Data, Indices, Matrix
from app.engine.context import Context
from app.engine.kmeans.clustering import Clustering, FitSettings
from app.engine.kmeans.fit import fit_kmeans
from app.engine.kmeans.starts.common import StartSettings
from app.engine.points import Points, distinct_rows
from app.engine.validation.scores import prediction_strength
from app.engine.validation.splits import Folds
from app.models.kmeans import KMeansModel
from app.schemas.cross_validate import SPLITTERS, CrossValidateOptions, Trial
from app.services.cross_validate.folds import check_largest_k, split_rows
from app.services.cross_validate.validation import Estimator, Refit, Scores, for_each_fold
from app.services.fitting import recipe_of
from app.tables.preparation.preparer import Preparer
from app.tables.table import Table

ENOUGH_STRENGTH = 0.8  # the threshold that Tibshirani and Walther (2005) advise
_MOST_AUTO_K = 12  # past this, a tenth of usual data holds too few rows of each cluster
_QUICK = FitSettings(start_settings=StartSettings("fast"))


class KMeansEstimator(Estimator):
    task, scoring = "clustering", "held_out_error"

    def __init__(self, table: Table, options: CrossValidateOptions, context: Context) -> None:
        self._options, self._context = options, context
        self._preparer = Preparer(table, recipe_of(options, table, *SPLITTERS), context)
        self._whole = self._preparer.prepare()
        n = len(self._whole.matrix)
        self.splits = split_rows(options, self._whole, np.arange(n), np.zeros(n, np.int32), context)
        self._ks = self._choose_ks()
        self.candidates = [(k, None, None) for k in self._ks]

    def _choose_ks(self) -> list[int]:
        rounds, rows = self.splits.rounds, self.splits.rows
        largest = min(
            len(distinct_rows(self._whole.matrix[rows[training]], self._context)[1])
            for folds in rounds
            for training, _ in folds
        )
        if self._options.k == "auto":
            smallest_fold = min(int(folds.sizes.min()) for folds in rounds)
            ks = list(range(1, min(max(smallest_fold // 3, 2), largest, _MOST_AUTO_K) + 1))
        else:
            ks = sorted(set(self._options.k))
        check_largest_k(ks[-1], largest, "distinct rows")
        return ks

    def score_round(self, folds: Folds) -> Scores:
        rows = self.splits.rows

        def run(training: Indices, held_out: Indices) -> Matrix:
            return self._judge(rows[training], rows[held_out], [*self._ks, 1])

        figures = np.array(for_each_fold(folds, run, self._whole.matrix.size, self._context))
        return Scores(figures[:, :, 0], strengths=np.nan_to_num(figures[:, :-1, 1]))

    def pick(self, trials: Sequence[Trial]) -> int:
        strengths = np.array([trial["prediction_strength"] for trial in trials])
        strong = np.flatnonzero(strengths >= ENOUGH_STRENGTH)
        return int(strong[-1] if len(strong) else strengths.argmax())

    def score_split(self, training: Indices, held_out: Indices, winner: int) -> float:
        return float(self._judge(training, held_out, [self._ks[winner]])[0, 0])

    def refit(self, winner: int) -> Refit:
        final = self._fit(self._whole.matrix, self._ks[winner], FitSettings())
        model = KMeansModel.of(self._whole.plan, final, final.by_size())
        return Refit(model.remembering(self._whole.matrix, self._context), self._whole.warnings)

    def _fit(self, rows: Data, k: int, settings: FitSettings = _QUICK) -> Clustering:
        points = Points.of(rows, self._context, spherical=self._options.metric == "cosine")
        rng = np.random.default_rng(self._options.seed)
        return fit_kmeans(points, k, settings, rng, self._context)

    def _judge(self, training: Indices, held_out: Indices, ks: list[int]) -> Matrix:
        """For each k, find the held-out error per row and the prediction strength."""
        matrix = self._whole.matrix
        if self._preparer.learns:
            matrix = self._preparer.prepare(self._whole.rows(training)).matrix
        self._context.reserve(matrix.nbytes)
        seen, unseen = matrix[training], matrix[held_out]
        distinct, figures = len(distinct_rows(unseen, self._context)[1]), []
        for k in ks:
            predicted, squared = self._fit(seen, k).shape.locate(unseen, self._context)
            if k == 1:
                strength = 1.0
            elif k <= distinct:
                strength = prediction_strength(self._fit(unseen, k).labels, predicted, k)
            else:
                strength = np.nan
            figures.append((squared.mean(), strength))
        return np.array(figures)
