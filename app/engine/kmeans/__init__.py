"""k-means: Lloyd's loop, its starts and the global search."""
