"""What outlives the process: SQLite or PostgreSQL, through one code path."""
