"""Arrays in, frozen results out. Knows nothing of HTTP, Pydantic or tables."""
