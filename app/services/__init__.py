"""One use case to a file: prepare, run the engine, register, describe."""
