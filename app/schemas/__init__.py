"""Options and responses, a file for each route."""
