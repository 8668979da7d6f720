"""The likelihoods that are not Gaussian, one to a file."""
