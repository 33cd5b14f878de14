"""Times superkmeans on an npy file, writes its centres over it, and prints the seconds.

Its makers' wheels end at Python 3.13, so it runs in an environment of its own.
"""

import sys

import numpy as np
from superkmeans import SuperKMeans

from benchmarks.clock import clock


def faster_mode(rows: np.ndarray, k: int) -> tuple[float, np.ndarray]:
    """Run its flat and its hierarchical mode, each to centres and labels."""

    def run(hierarchical: bool) -> np.ndarray:
        model = SuperKMeans(k, rows.shape[1], hierarchical=hierarchical)
        model.assign(rows, centers := model.train(rows))
        return centers

    return min(clock(lambda: run(False)), clock(lambda: run(True)), key=lambda timed: timed[0])


if __name__ == "__main__":
    seconds, centers = faster_mode(np.load(sys.argv[1]), int(sys.argv[2]))
    np.save(sys.argv[1], centers)
    print(seconds)
