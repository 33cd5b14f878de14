"""Kindred: k-means, outliers and nearest neighbours over HTTP."""

__version__ = "0.2.0"
