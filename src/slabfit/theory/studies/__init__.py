"""Repeated simulations that check the theorems. `slabfit study` runs them."""
