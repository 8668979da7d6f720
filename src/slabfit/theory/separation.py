"""How well sparse sets of candidates can be told from the terms that are always in the model."""

import itertools
import math

import numpy as np

from slabfit.api import Fit
from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.models.terms.smooth import SmoothDraws
from slabfit.theory.arguments import whole_number
from slabfit.theory.design import CELLS, ENUMERATION, Bounds, compatibility
from slabfit.theory.regression import require_candidates

ROUNDING = 1e-10
"""Columns of length 1 are dependent if a combination of length 1 leaves less than this."""


def smallest_singular_value(fit: Fit, s: int | None = None) -> Bounds:
    """The smallest singular value of [X_S, Z], which Jeong and Ghosal's Theorems 7, 9 and 14 keep away from zero.

    Its square is the eigenvalue in their Remark 3. X_S holds the candidates of a support, and Z the named columns and
    each smooth's B-splines, less any that earlier ones already span. All are in the user's units, neither centred nor
    scaled. Zero means that the data cannot tell some effects from each other or from Z. With several responses it is
    the least over them, each on its observed rows.

    Args:
        fit: A fit with candidates.
        s: Take the least over all supports of up to so many candidates that can enter, as the theorems do. By default
            S is the selected candidates.

    Returns:
        Bounds on the value. They are equal unless enumerating the supports would take more than a few seconds.

    Raises:
        InputError: The fit has no candidates, or `s` is given for a saved fit, which keeps only some.
    """
    require_candidates(fit, "smallest_singular_value")
    rows = fit.samples.rows
    z = mean_columns(fit)
    observed = np.isfinite(rows.y.T)
    if s is None:
        pairs = zip(observed, fit.posterior.pip > 0.5, strict=True)
        found = [_of(np.hstack((rows.candidates.take(np.flatnonzero(chosen)).T, z))[seen]) for seen, chosen in pairs]
        if min(found) == math.inf:
            raise InputError("No candidate is selected and no term is named, so [X_S, Z] is empty. Give s=.")
        return Bounds(min(found), min(found))
    s = whole_number("s", s, 1)
    live = np.flatnonzero(fit.posterior.candidate_scale)
    if not fit.samples.complete:
        raise InputError("With s=, every candidate is read, and a saved fit keeps only some. Fit the data again.")
    require_memory(32 * len(rows) * len(live), "a dense copy of the candidates")
    x = rows.candidates.take(live).T
    bounds = [_least(x, z, seen, min(s, len(live))) for seen in np.unique(observed, axis=0)]
    return Bounds(*np.min(bounds, axis=0).tolist())


def mean_columns(fit: Fit) -> Floats:
    """Z, (n, q). B-splines sum to 1, so beside an intercept or another smooth the last is left out."""
    rows = fit.samples.rows
    smooths = [term for term in fit.posterior.terms if isinstance(term, SmoothDraws)]
    z = rows.named
    for term in smooths:
        for column in term.spline.basis(rows.smooths[term.number]).T:
            z = wider if _of(wider := np.column_stack((z, column))) > 0 else z
    return z


def _of(matrix: Floats) -> float:
    """The smallest singular value: 0 for dependent columns, whatever their units, and infinite for none."""
    n, k = matrix.shape
    norms = np.linalg.norm(matrix, axis=0)
    if k == 0:
        return math.inf
    if k > n or not norms.all():
        return 0.0
    _, values, axes = np.linalg.svd(matrix / norms, full_matrices=False)
    # The largest singular value of the inverse keeps its digits where the columns' units differ widely.
    return float(1 / np.linalg.norm(axes / norms / values[:, None], 2)) if values[-1] > ROUNDING else 0.0


def _least(x: Floats, z: Floats, seen: Flags, size: int) -> Bounds:
    """Over supports of this size, which is enough: a further column never raises the value."""
    x = x[seen]
    z = z[seen]
    n, p = x.shape
    q = z.shape[1]
    if size + q > n or _of(z) == 0:
        return Bounds(0.0, 0.0)
    if math.comb(p, size) * (n * (size + q) ** 2 / 16 + (size + q) ** 3 + 64) <= ENUMERATION:
        value = _of(np.hstack((x[:, _weakest(x, z, size)], z)))
        return Bounds(value, value)
    # With X = Z A + R, |X theta + Z beta|^2 = |R theta|^2 + |Z (beta + A theta)|^2.
    slopes = np.linalg.lstsq(z, x)[0]
    rest = x - z @ slopes
    left = np.linalg.norm(rest, axis=0)
    explained = np.linalg.norm(slopes, axis=0)
    if np.any(left <= ROUNDING * np.linalg.norm(x, axis=0)):
        return Bounds(0.0, 0.0)
    lower, upper = np.multiply(compatibility(rest, size).phi2_bounds, left.max()).tolist()
    if q:
        own = _of(z)
        reach = float(np.linalg.norm(np.sort(explained)[-size:]))
        lower = _of(np.array([[lower, 0.0], [own * reach, own]]))
        upper = min(upper, _of(np.hstack((x[:, np.argsort(left / np.hypot(1, explained))[:size]], z))))
    return Bounds(min(lower, upper), upper)


def _weakest(x: Floats, z: Floats, size: int) -> Ints:
    """The support with the least value."""
    n, p = x.shape
    q = z.shape[1]
    both = np.hstack((x, z)).T
    always = tuple(range(p, p + q))
    supports = (support + always for support in itertools.combinations(range(p), size))
    best = np.arange(size)
    least = math.inf
    while len(batch := np.array(list(itertools.islice(supports, max(CELLS // (n * (size + q)), 1))))):
        values = np.linalg.svd(both[batch].mT, compute_uv=False)[:, -1]
        if values.min() < least:
            best = batch[values.argmin(), :size]
            least = values.min()
    return best
