"""POST /neighbors."""
