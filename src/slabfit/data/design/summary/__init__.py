"""From a table of summary statistics and a source of correlations to the variants of a locus."""
