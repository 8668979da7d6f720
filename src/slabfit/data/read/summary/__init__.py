"""Summary statistics, and the correlations between their variants."""
