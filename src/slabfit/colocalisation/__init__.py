"""Whether two traits share a signal."""
