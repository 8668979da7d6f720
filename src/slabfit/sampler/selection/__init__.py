"""Units of selection, their prior, and their Bayes factors."""
