"""One exact nearest-neighbour search, and the votes built on it."""
