"""The cross products of rows, from the Gaussian regression that matches their likelihood."""

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.design import Design
from slabfit.models.association import Adjustment, Projection, candidate_scores, working_response
from slabfit.models.confounding.working import Working
from slabfit.models.draws.posterior import Posterior
from slabfit.models.signals.factors import CrossProducts


def row_products(
    design: Design, posterior: Posterior, working: Working, near: Floats, learns_scale: bool
) -> CrossProducts:
    """For one response, whose linear predictor is roughly `near`, (n,).

    `learns_scale` says that it is normal, with a covariance whose overall scale is learned.
    """
    adjustment = Adjustment(design, posterior, 0, background=True)
    projection = Projection(working, adjustment, adjustment.columns)
    y = working_response(working, near) - adjustment.known
    if design.intercept:
        y -= y.mean()
    weighted = working.times(projection.residuals(y[None]))[0]
    scores, information = candidate_scores(design, adjustment, projection, weighted)

    live = (posterior.candidate_scale > 0) & np.isfinite(information)
    unit = np.divide(posterior.response_scale[0], posterior.candidate_scale, out=np.zeros(len(live)), where=live)
    centre = design.mean if design.intercept else np.zeros(len(live))

    def rows(some: Ints) -> Floats:
        vectors = working.times(projection.residuals(adjustment.candidates(some) * unit[some, None]))
        return design.rows.candidates.products(vectors, 0, len(unit), centre) * unit

    products = CrossProducts(np.nan_to_num(scores) * unit, np.nan_to_num(information) * unit**2, rows)
    if not learns_scale:
        return products
    freedom = int(np.count_nonzero(working.diagonal)) - projection.rank
    return products._replace(yy=float(weighted @ y), freedom=freedom)
