"""What this process may use, and who gets it."""
