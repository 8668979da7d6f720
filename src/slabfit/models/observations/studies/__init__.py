"""Summary statistics of one trait from several studies, which share their causal variants."""
