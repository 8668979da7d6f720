"""Warm-up. Its whole result is where the chains stand, and one frozen `Tuning`."""
