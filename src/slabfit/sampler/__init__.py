"""The sampler of a sparse regression. It knows no model."""
