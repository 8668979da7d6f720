"""A design, its terms and its errors, joined into one Gaussian regression."""
