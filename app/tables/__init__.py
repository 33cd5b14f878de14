"""From bytes to a table, and from a table to the matrix that the engine works on."""
