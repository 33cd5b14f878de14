"""Writes made-up embeddings of 100 topics to the current folder: embeddings.npy and new.npy."""

import sys

import numpy as np

rows = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
rng = np.random.default_rng(0)
topics = rng.standard_normal((100, 384), "f4")
for name, n in (("embeddings", rows), ("new", 5)):
    np.save(name, topics[rng.integers(100, size=n)] + 2 * rng.standard_normal((n, 384), "f4"))
