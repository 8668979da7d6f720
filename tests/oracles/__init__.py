"""Slow, dense, obvious reference code. It reads the fields of the public priors and shares no code with them."""
