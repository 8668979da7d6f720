"""The sizes that the papers' conditions are stated in. The number of selected coefficients stands for the true one."""

import math
from typing import NamedTuple

import numpy as np

from slabfit.api import Fit
from slabfit.models.errors.covariance import CovarianceDraws
from slabfit.models.errors.variance_spline import VarianceSplineDraws
from slabfit.models.terms.smooth import SmoothDraws
from slabfit.theory.conditions.model import subjects


class Sizes(NamedTuple):
    """n, p and s; and the parts of the nuisance that a theorem lets grow, which are 0 where the model lacks them."""

    n: int
    p: int
    s: int
    named: int
    splines: int
    responses: int
    """Of a graph."""
    edges: int

    @classmethod
    def of(cls, fit: Fit) -> "Sizes":
        """Those of a fit. p is at least 2, and s at least 1."""
        design = fit.samples
        posterior = fit.posterior
        live = int(np.count_nonzero(posterior.candidate_scale))
        p = live if fit.options.prior.shared else live * len(design.responses)
        s = int(np.count_nonzero(posterior.pip > 0.5))
        pieces = (*posterior.terms, *posterior.noise.factors)
        splines = sum(piece.spline.size for piece in pieces if isinstance(piece, SmoothDraws | VarianceSplineDraws))
        responses = edges = 0
        if isinstance(law := posterior.noise.law, CovarianceDraws) and law.edges is not None:
            graph = np.triu(fit.edges().to_numpy(), 1)
            responses = len(graph)
            edges = int(np.count_nonzero(graph > 0.5))
        return cls(subjects(fit), max(p, 2), max(s, 1), len(design.named), splines, responses, edges)

    @property
    def log_p(self) -> float:
        return math.log(self.p)

    @property
    def s_star(self) -> float:
        """Jeong and Ghosal's s*: the larger of s and the size that stands for the nuisance."""
        parameters = max(self.named + self.splines + self.responses + self.edges, 1)
        return max(self.s, parameters * math.log(self.n) / self.log_p)
