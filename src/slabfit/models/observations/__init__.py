"""What was observed: the Gaussian, each other family, and summary statistics."""
