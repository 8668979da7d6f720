"""The mean terms, one to a file."""
