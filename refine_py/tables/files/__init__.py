"""From a file's bytes to cells, and from a table back to a file."""
