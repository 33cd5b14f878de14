"""Models and data sets by id."""
