"""A use case run in the background."""
