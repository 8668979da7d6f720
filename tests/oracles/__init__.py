"""Slow, dense, obvious reference code. It reads the public priors' fields and shares no code with them."""
