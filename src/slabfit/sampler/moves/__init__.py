"""The moves, one kind to a file, and the order in which a block makes them."""
