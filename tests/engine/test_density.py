"""The spanning tree against brute force, and the sample that choices are made on."""

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from app.engine.context import Context
from app.engine.density.spanning_tree import spanning_tree
from app.engine.kernels.compiling.loading import compile_all
from app.engine.kmeans.summary import even_rows
from app.engine.neighbors.index import NeighborIndex
from app.engine.points import Points
from app.engine.workers import Workers
from tests.support import blobs


@pytest.fixture(scope="module")
def context():
    compile_all()
    return Context(Workers(4))


def tree_of(data, context):
    index = NeighborIndex(data, "euclidean", context)
    return index.locations, spanning_tree(index, 5, 8, context)


@pytest.mark.parametrize("width", [1, 2, 5, 20])
@pytest.mark.parametrize("n", [2, 4, 30, 1500])
@pytest.mark.parametrize("form", [np.float64, np.float32, np.round])
def test_the_tree_is_the_lightest_one(context, width, n, form):
    rows, tree = tree_of(form(blobs(n, width, 7, spread=30, seed=n)[0]), context)
    distances = cdist(rows, rows)
    core = np.sort(distances, axis=1)[:, min(5, len(rows) - 1)]
    reach = np.maximum(distances, np.maximum(core, core[:, None]))
    np.testing.assert_allclose(tree.reach, np.sort(minimum_spanning_tree(reach).data))
    np.testing.assert_allclose(tree.reach, reach[tuple(tree.ends.T)])
    assert len(np.unique(tree.ends)) == len(rows)


def test_threads_do_not_change_a_tree_full_of_ties(context):
    data = blobs(40_000, 3, 30, spread=25)[0].round()
    alone = tree_of(data, Context(Workers(1)))[1]
    np.testing.assert_array_equal(np.sort(tree_of(data, context)[1].ends), np.sort(alone.ends))


@pytest.mark.parametrize("share_of_copies", [0, 0.3])
def test_an_even_sample_ignores_the_order_of_rows_and_keeps_copies(context, share_of_copies):
    data = blobs(100_000, 3, 5)[0]
    data[: int(share_of_copies * len(data))] = 7
    first, second = (
        rows[even_rows(Points.of(rows, context), 2000, context)]
        for rows in (data, data[::-1].copy())
    )
    np.testing.assert_array_equal(first, second)
    assert (first[:, 0] == 7).mean() == pytest.approx(share_of_copies, abs=0.001)
