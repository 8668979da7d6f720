"""Cubic B-splines on the range of the fitted rows."""

import numpy as np
from scipy.interpolate import BSpline, CubicSpline


def splines(z, size, even):
    """All `size` functions at once, with knots evenly spaced or at quantiles of the distinct values."""
    shares = np.linspace(0, 1, size - 2)
    inner = z.min() + np.ptp(z) * shares if even else np.quantile(np.unique(z), shares)
    return BSpline(np.pad(inner, 3, mode="edge"), np.eye(size), 3)


def curvature_covariance(z, fitted, size):
    """The covariance at `z` of a curve whose precision is its integrated squared curvature.

    The straight line through the fitted rows is taken out, and their mean variance is 1.
    """
    basis, edges = splines(z[fitted], size, even=False), np.linspace(z[fitted].min(), z[fitted].max(), 20_001)
    curvature = basis((edges[1:] + edges[:-1]) / 2, nu=2)
    line = np.column_stack([np.ones(len(z)), z])
    bends = basis(z) - line @ np.linalg.lstsq(line[fitted], basis(z[fitted]))[0]
    covariance = bends @ np.linalg.pinv(curvature.T @ curvature, rtol=1e-11) @ bends.T
    return covariance / covariance.diagonal()[fitted].mean()


def bend(x, fitted, weights):
    """(n, 8): the columns of a bend of `s(.)`, as docs/method.md defines them."""
    levels = np.array([0.005, 0.05, 0.15, 0.285, 0.428, 0.572, 0.715, 0.85, 0.95, 0.995])
    knots = np.quantile(np.unique(x[fitted]), levels)
    # The natural splines through the knots' unit vectors, continued as lines; then those with one second derivative.
    cardinal, inside = CubicSpline(knots, np.eye(10), bc_type="natural"), np.clip(x, knots[0], knots[-1])
    values = cardinal(inside) + (x - inside)[:, None] * cardinal(inside, 1)
    ramps = values @ np.linalg.pinv(cardinal(knots[1:-1], 2), rtol=0)

    line = np.column_stack([np.ones(len(x)), x - x.mean()])
    root = np.sqrt(weights[fitted] / weights[fitted].sum())[:, None]
    ramps -= line @ np.linalg.lstsq(line[fitted] * root, ramps[fitted] * root)[0]
    ramps *= (levels * (1 - levels))[1:-1] ** 1.5 / np.linalg.norm(ramps[fitted] * root, axis=0)
    _, spreads, axes = np.linalg.svd(ramps[fitted] * root, full_matrices=False)
    axes *= np.sign(axes @ 2.0 ** np.arange(8))[:, None]
    return ramps @ axes.T * spreads**-0.25 / np.sqrt(np.mean(spreads**1.5))
