"""What a query's neighbours say, for a whole grid of k and weightings from one search.

Votes are equal (Cover and Hart 1967), or weighted by inverse distance (Dudani 1976). Rows tied at
the k-th distance share the remaining votes. Under distance weights, exact matches decide alone. So
the order of the training rows never matters.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import Cube, Indices, Labels, Mask, Matrix, Vector
from app.engine.kernels.distance.exact import TIED
from app.engine.kernels.jit import inline, kernel
from app.engine.kernels.simd.ops import item


class Ballots(NamedTuple):
    """The targets at each location. For regression there is one class, and an amount is a sum."""

    counts: Vector  # rows by location
    starts: Indices  # of each location's entries, then the end
    classes: Labels
    amounts: Vector
    class_weights: Vector
    class_sizes: Vector


class LeftOut(NamedTuple):
    """For queries that are training rows: what to take out of the location at distance 0."""

    rows: Vector  # by query: how many; empty for new rows
    classes: Labels  # and if that is not all of them, from which class
    amounts: Vector


@inline
def _ties_at_k(
    locations: Labels,
    distances: Vector,
    first: int,
    stop: int,
    counts: Vector,
    absent: float,
    k: int,
    at: int,
    seen: float,
) -> tuple[int, int, float]:
    """Find where the entries tied at the k-th row start and end, and each such row's vote share.

    That row is at entry `at`, up to which there are `seen` rows.
    """
    last, start, end, before = item(distances, at), at, at + 1, seen
    while start > first and item(distances, start - 1) >= last * (1 - TIED):
        start -= 1
    for tied in range(start, end):
        before -= item(counts, item(locations, tied)) - (absent if tied == first else 0.0)
    while end < stop and item(distances, end) <= last * (1 + TIED):
        seen += item(counts, item(locations, end))
        end += 1
    return start, end, min((k - before) / (seen - before), 1.0)


@inline
def _beats(a: int, b: int, tally: Matrix, sizes: Vector) -> bool:
    """Test whether class a beats b: by votes, then nearer voters, then size, then order."""
    if abs(tally[a, 0] - tally[b, 0]) > TIED * tally[b, 0]:
        return bool(tally[a, 0] > tally[b, 0])
    if abs(tally[a, 1] - tally[b, 1]) > 4 * TIED * tally[b, 1]:
        return bool(tally[a, 1] < tally[b, 1])
    return bool(sizes[a] > sizes[b] or (sizes[a] == sizes[b] and a < b))


@inline
def _clear(tally: Matrix, is_listed: Mask, voted_for: Indices, count: int) -> None:
    for place in range(count):
        c = np.uint64(item(voted_for, place))
        tally[c, 0], tally[c, 1], is_listed[c] = 0.0, 0.0, False


@kernel
def vote(
    queries: Indices,
    starts: Indices,
    locations: Labels,
    distances: Vector,
    ballots: Ballots,
    left_out: LeftOut,
    ks: Indices,
    by_distance: Mask,
    predictions: Matrix,
    probabilities: Cube,
) -> None:
    """Fill predictions[query, candidate] and, unless it is empty, the shares of each class.

    While k rises under one weighting, each candidate carries on from the tally of the last.
    """
    regress, counts = len(ballots.class_sizes) == 0, ballots.counts
    tally = np.zeros((len(ballots.class_weights), 2))  # votes, and votes times distance
    voted_for, is_listed = np.empty(len(tally) + 1, np.int64), np.zeros(len(tally), np.bool_)
    count, kth, counted, seen, mass = 0, 0, 0, 0.0, 0.0
    for q, query in enumerate(queries):
        first, stop = starts[q], starts[q + 1]
        absent = left_out.rows[query] if len(left_out.rows) else 0.0
        if absent == counts[locations[first]]:
            first, absent = first + 1, 0.0
        nearest, last_k, was_weighted = item(distances, first), 0, False
        for candidate in range(len(ks)):
            k, weighted = item(ks, candidate), by_distance[np.uint64(candidate)]
            if not (0 < last_k < k and weighted == was_weighted):
                _clear(tally, is_listed, voted_for, count)
                count, kth, counted, mass = 0, first, first, 0.0
                seen = item(counts, item(locations, first)) - absent
            while seen < k and kth + 1 < stop:
                kth += 1
                seen += item(counts, item(locations, kth))
            tied, end, share = _ties_at_k(
                locations, distances, first, stop, counts, absent, k, kth, seen
            )
            if share < 1 and tied < counted:  # A chain of near ties reaches back into the tally.
                _clear(tally, is_listed, voted_for, count)
                count, counted, mass = 0, first, 0.0
            if weighted and nearest == 0:
                end = first + 1  # exact matches decide alone
            for at in range(counted, end):
                location, apart = item(locations, at), item(distances, at)
                weight = share if at >= tied else 1.0
                if weighted and nearest > 0:
                    weight *= nearest / apart
                own = absent > 0 and at == first
                mass += weight * (item(counts, location) - (absent if own else 0.0))
                first_entry = item(ballots.starts, location)
                for entry in range(first_entry, item(ballots.starts, location + 1)):
                    c = np.uint64(item(ballots.classes, entry))
                    amount = item(ballots.amounts, entry)
                    if own and item(ballots.classes, entry) == left_out.classes[query]:
                        amount -= left_out.amounts[query]
                    voted_for[np.uint64(count)] = c
                    count += not is_listed[c]  # lists each class once, without a branch
                    is_listed[c] = True
                    votes = weight * amount * ballots.class_weights[c]
                    tally[c, 0] += votes
                    tally[c, 1] += votes * apart
            counted, last_k, was_weighted = end, k if share == 1 else 0, weighted
            winner, cast = voted_for[0], 0.0
            for place in range(count):
                rival = item(voted_for, place)
                cast += tally[rival, 0]
                if place and _beats(rival, winner, tally, ballots.class_sizes):
                    winner = rival
            predictions[query, candidate] = cast / mass if regress else winner
            for place in range(count if len(probabilities) else 0):
                c = np.uint64(item(voted_for, place))
                probabilities[query, candidate, c] = tally[c, 0] / cast
