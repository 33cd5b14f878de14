"""Fitting a predictor by the plain vote, by learning, or by the better of the two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Data, Indices, Vector
from app.engine.context import Context
from app.engine.learned.fit import Columns, learn
from app.engine.learned.predictor import LearnedPredictor
from app.engine.learned.sample import Sample
from app.engine.neighbors.index import NeighborIndex
from app.engine.neighbors.tuning import held_out_rows, is_clearly_worse, row_losses, tune
from app.engine.neighbors.voter import Candidate, PlainPredictor, Targets, Voter, Weighting
from app.engine.points import taken_rows

Predictor = PlainPredictor | LearnedPredictor

_LEAST_ROWS, _LEAST_PER_CLASS = (
    30,
    3,
)  # With fewer, the held-out rows cannot tell the methods apart.
# The plain vote is the luckiest of a grid on those very rows, so it must win by this many standard errors.
_CLEARLY = 2.5


@dataclass(frozen=True)
class Fitted[Kind: Predictor]:
    predictor: Kind
    rows: Indices  # that were held out
    predictions: Vector  # for them


@dataclass(frozen=True)
class Examples:
    """The training rows."""

    data: Data
    targets: Targets
    metric: str
    columns: Columns

    def of_rows(self, rows: Indices, context: Context) -> Examples:
        data = taken_rows(self.data, rows, context)
        return Examples(data, self.targets.of(rows), self.metric, self.columns)

    def of_columns(self, columns: Indices, context: Context) -> Examples:
        data = context.counted(self.data.take(columns, axis=1))
        return Examples(data, self.targets, self.metric, self.columns.only(columns))

    def voter(self, context: Context) -> Voter:
        return Voter(NeighborIndex(self.data, self.metric, context), self.targets)

    def sample(self, seed: int, context: Context) -> Sample:
        return Sample.of(self.data, self.targets, self.columns.ranks, seed, context)

    def learned(self, sample: Sample, context: Context) -> Fitted[LearnedPredictor]:
        predictor, predictions = learn(self.data, self.targets, self.columns, sample, context)
        return Fitted(predictor, sample.rows[sample.held_out], predictions)

    def learned_predictor(self, seed: int, context: Context) -> LearnedPredictor:
        return self.learned(self.sample(seed, context), context).predictor


def is_worth_learning(n_rows: int, n_classes: int) -> bool:
    return n_rows >= max(_LEAST_ROWS, _LEAST_PER_CLASS * n_classes)


def tuned(
    voter: Voter, weightings: Sequence[Weighting] | None, seed: int, context: Context
) -> Fitted[Predictor]:
    rows = held_out_rows(voter, np.random.default_rng(seed))
    chosen, predictions = tune(voter, weightings, rows, context)
    return Fitted(PlainPredictor(voter, chosen), rows, predictions)


def better_method(examples: Examples, seed: int, context: Context) -> Fitted[Predictor]:
    """Learn, unless the plain vote does clearly better on the same held-out rows."""
    sample = examples.sample(seed, context)
    rows, weights = sample.rows[sample.held_out], sample.weights[sample.held_out]

    def vote() -> tuple[Voter, tuple[Candidate, Vector]]:
        voter = examples.voter(context)
        return voter, tune(voter, None, rows, context, weights)

    learned, plain = context.both(lambda: examples.learned(sample, context), vote)
    voter, (_, votes) = plain
    losses = row_losses(
        np.column_stack([learned.predictions, votes]), examples.targets.of(rows), weights
    )
    if is_clearly_worse(losses[:, 0], losses[:, 1], _CLEARLY):
        return tuned(voter, None, seed, context)
    return learned
