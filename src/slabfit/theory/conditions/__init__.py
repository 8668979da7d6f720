"""A fit against the conditions of the papers' theorems."""
