"""The model that a call would sample, for tests that drive the sampler themselves."""

from slabfit.models.observations.registry import choose_observation


def target_of(design, options, pool):
    """No time is left for choosing the errors, so by default they are normal."""
    observation, _ = choose_observation(design, options)
    return observation.target(design, options, pool, lambda: True)
