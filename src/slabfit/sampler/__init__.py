"""The support sampler, which knows no model."""
