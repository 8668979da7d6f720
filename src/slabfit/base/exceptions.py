"""The package's error and warning."""


class InputError(ValueError):
    """The data, the formula or an argument cannot be used. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """Sampling ended before the result was settled."""
