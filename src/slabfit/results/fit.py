"""The result of a fit."""

from slabfit.data.design import Design
from slabfit.options import Options
from slabfit.results.posterior import Posterior


class Fit:
    """A posterior, with the design and the options that gave it."""

    def __init__(self, design: Design, options: Options, posterior: Posterior) -> None:
        self.design, self.options, self.posterior = design, options, posterior
