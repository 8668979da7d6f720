"""Cubic B-splines on the range of the fitted rows."""

import numpy as np
from scipy.interpolate import BSpline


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
