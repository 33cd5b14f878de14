"""Outlier scores, and where to cut them."""
