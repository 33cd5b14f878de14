"""The steps that every fit on a `source` shares: read, prepare, summarise, search, finish."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.engine.context import Context
from app.engine.kmeans.clustering import FitSettings
from app.engine.kmeans.fit import fit_kmeans
from app.engine.kmeans.lloyd import Stopping, lloyd, too_few_rows
from app.engine.points import Points, count_distinct
from app.errors import Unusable
from app.schemas.choose_k import ChooseKOptions
from app.schemas.cluster import ClusterOptions
from app.services.call import Call
from app.services.fitting import recipe_of
from app.sources.files import Source
from app.sources.partition import ShardedPartition, summarize_shards
from app.sources.planning import Draft, draft_plan, finish_plan
from app.sources.shards import PointsPlan, Shards
from app.tables.preparation.apply import Prepared, apply_plan
from app.tables.preparation.encode import encode_for
from app.tables.preparation.plan import Plan


@dataclass
class Sharded:
    """A source under its plan."""

    source: Source
    draft: Draft
    points_plan: PointsPlan
    shards: Shards
    seed: int
    context: Context

    @cached_property
    def sample(self) -> Prepared:
        """Rows drawn evenly from all parts."""
        return apply_plan(self.points_plan.plan, self.draft.sample, self.context).among(
            self.draft.drawn
        )

    @cached_property
    def sample_points(self) -> Points:
        weights = self.points_plan.weights(self.sample)
        if weights is None or not weights.any():
            weights = np.ones(len(self.sample.matrix))
        if len(self.draft.drawn) < self.source.n_rows:
            weights = weights * (self.draft.weight / weights.sum())
        return Points.of(
            self.sample.matrix, self.context, weights, self.points_plan.plan.metric == "cosine"
        )

    def summary(self, k: int) -> Points:
        with self.context.stage("summarising", 0, 0.5):
            return summarize_shards(
                self.shards,
                self.points_plan,
                self.sample_points,
                self.source.n_rows,
                k,
                self.seed,
                self.context,
            )

    def fit(
        self, k: int, settings: FitSettings, summary: Points | None = None
    ) -> tuple[ShardedPartition, int, bool]:
        """Search on a summary and finish on all rows. Count the passes, and say if they converged."""
        context, start, stopping, settled = self.context, settings.start, settings.stopping, None
        if k > self.source.n_rows:
            raise too_few_rows(k, self.source.n_rows)
        if isinstance(start, str):
            summary = summary or self.summary(k)
            found = min(k, count_distinct(summary, k, context))  # the passes place any others
            with context.stage("searching", 0.5, 0.6):
                rough = fit_kmeans(
                    summary, found, settings, np.random.default_rng(self.seed), context
                )
            start = np.resize(rough.centers, (k, summary.width))
            if found == k and summary.n == len(self.draft.drawn) == self.source.n_rows:
                # The summary was all rows, so that was the whole fit.
                stopping, settled = Stopping(0), (rough.n_iter, rough.converged)
        with context.stage("iterating", 0.6, 1):
            partition = ShardedPartition(self.shards, self.points_plan, start, context)
            outcome = lloyd(partition, stopping, context)
        return partition, *(settled or outcome)


@contextmanager
def sharded(
    call: Call, options: ClusterOptions | ChooseKOptions, earlier: Plan | None = None
) -> Iterator[Sharded]:
    """Open the source and fit its plan. `earlier` is another plan whose columns are needed too."""
    assert options.source is not None
    claims = [name for name in ("sample_weight", "compare_to") if hasattr(options, name)]
    source, weights, context = call.source(options.source), options.sample_weight, call.context
    recipe = recipe_of(options, source.head, *claims, earlier=earlier)
    if weights is not None and "sample_weight" not in recipe.choices.claimed:
        raise Unusable("not_for_source", "With `source`, `sample_weight` names a column.")
    assert not isinstance(weights, list)
    with call.sources.runner(context) as runner:
        with context.stage("sampling", 0, 0.15):
            draft = draft_plan(source, recipe, runner)
        sample = draft.sample
        named = [*recipe.choices.claimed.values(), *recipe.choices.describe]
        if draft.plan.id_column is not None:
            named.append(draft.plan.id_column)
        positions = draft.positions + [sample.position(name, "source") for name in named]
        if earlier is not None:
            positions += encode_for(earlier, source.head).positions
        source = source.only(positions)
        k = getattr(options, "k", None)
        # A row has a float32 bound for each 16 centres, up to 64; three weigh as much as a column.
        bounds = min(k // 16, 64) // 3 if isinstance(k, int) else 2
        shards = runner.shards(source, draft.plan.width + bounds, keep=True)
        with context.stage("measuring", 0.15, 0.3):
            points_plan = PointsPlan(finish_plan(draft, weights, shards), weights)
        with context.stage("fitting", 0.3, 1):
            yield Sharded(source, draft, points_plan, shards, options.seed, context)
