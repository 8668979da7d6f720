"""The background of rows: a small normal effect for every candidate. Summary statistics have theirs in the noise."""
