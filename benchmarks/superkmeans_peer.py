"""Times superkmeans on an npy file, writes its centres over it, and prints the seconds.

Its makers' wheels end at Python 3.13, so it runs in an environment of its own.
"""

import sys

import numpy as np
from superkmeans import SuperKMeans

from benchmarks.clock import clock


def both_modes(rows: np.ndarray, k: int) -> tuple[float, np.ndarray]:
    """Run both modes to centres and labels. Give the shorter time, and the centres of each."""

    def run(hierarchical: bool) -> np.ndarray:
        model = SuperKMeans(k, rows.shape[1], hierarchical=hierarchical)
        model.assign(rows, centers := model.train(rows))
        return centers

    times, centers = zip(clock(lambda: run(False)), clock(lambda: run(True)), strict=True)
    return min(times), np.array(centers)


if __name__ == "__main__":
    seconds, centers = both_modes(np.load(sys.argv[1]), int(sys.argv[2]))
    np.save(sys.argv[1], centers)
    print(seconds)
