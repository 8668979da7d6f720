"""Summary statistics and their correlations."""
