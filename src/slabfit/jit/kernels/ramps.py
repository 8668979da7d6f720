"""Natural cubic splines, as ramps.

With knots t_0 < ... < t_(m+1), ramp j is zero up to t_j, has the slope 1 from t_(j+2) on, and between them has a
triangle for its second derivative. The m ramps, a line and a constant span the natural cubic splines. Unlike
B-splines they need no search for an interval, so they vectorise.
"""

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import finite_kernel, kernel
from slabfit.jit.kernels.products import add_products, add_to, dot


@finite_kernel
def _fill(x: Floats, knots: Floats, out: Floats) -> None:
    """Fill `out`, (m + 2, n), with the ramps at `x`, then the line through the middle knot, then the constant."""
    m = len(knots) - 2
    for j in range(m):
        start = knots[j]
        peak = knots[j + 1]
        end = knots[j + 2]
        left = peak - start
        right = end - peak
        per_left = 1 / left if left > 0 else 0.0
        per_right = 1 / right if right > 0 else 0.0
        share = left / (left + right) if left + right > 0 else 0.0
        cubic = left * share / 3
        linear = right * share
        square = right * (1 - share)
        row = out[j]
        for i in range(len(x)):
            u = min(max((x[i] - start) * per_left, 0.0), 1.0)
            v = min(max((x[i] - peak) * per_right, 0.0), 1.0)
            row[i] = cubic * u * u * u + v * (linear + square * v * (1 - v / 3)) + max(x[i] - end, 0.0)
    middle = knots[m // 2]
    for i in range(len(x)):
        out[m, i] = x[i] - middle
        out[m + 1, i] = 1.0


@kernel
def spline_products(values: Floats, knots: Floats, weights: Floats, vectors: Floats) -> Floats:
    """(b, m, k): the products of `vectors`, (k, n), with m splines of each of b columns, (b, n).

    The vectors meet the ramps, and only those products are turned by `weights`, (b, m, m + 2).
    """
    out = np.zeros((len(values), weights.shape[1], len(vectors)))
    basis = np.empty((knots.shape[1], values.shape[1]))
    raw = np.empty((len(basis), len(vectors)))
    for column in range(len(values)):
        _fill(values[column], knots[column], basis)
        raw[:] = 0.0
        add_products(basis, vectors, False, 1.0, raw)
        for spline in range(weights.shape[1]):
            for j in range(len(basis)):
                add_to(out[column, spline], weights[column, spline, j], raw[j])
    return out


@kernel
def splines(values: Floats, knots: Floats, owners: Ints, weights: Floats) -> Floats:
    """(c, n): spline k is `weights[k]` times the ramps, line and constant of the column `owners[k]`."""
    out = np.zeros((len(owners), values.shape[1]))
    basis = np.empty((knots.shape[1], values.shape[1]))
    for k in range(len(owners)):
        if k == 0 or owners[k] != owners[k - 1]:
            _fill(values[owners[k]], knots[owners[k]], basis)
        for j in range(len(basis)):
            add_to(out[k], weights[k, j], basis[j])
    return out


@kernel
def beside_the_line(values: Floats, knots: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Regress each column's ramps on its line and constant, with the weights `shares`, (n,), which sum to 1.

    Returns:
        (b, m, m + 2): the weights on the ramps, line and constant that give the residuals, over the column's spread.
        (b, m, m): the residuals' covariance.
    """
    m = knots.shape[1] - 2
    n = values.shape[1]
    weights = np.zeros((len(values), m, m + 2))
    covariance = np.zeros((len(values), m, m))
    basis = np.empty((m + 2, n))
    roots = np.sqrt(shares)
    for k in range(len(values)):
        _fill(values[k], knots[k], basis)
        line = basis[m]
        centre = dot(line, shares, n)
        for i in range(n):
            line[i] = (line[i] - centre) * roots[i]
        variance = dot(line, line, n)
        if not variance > 0:
            continue
        inverse = 1 / np.sqrt(variance)
        for j in range(m):
            ramp = basis[j]
            mean = dot(ramp, shares, n)
            for i in range(n):
                ramp[i] = (ramp[i] - mean) * roots[i]
            slope = dot(ramp, line, n) / variance
            for i in range(n):
                ramp[i] = (ramp[i] - slope * line[i]) * inverse
            weights[k, j, j] = inverse
            weights[k, j, m] = -slope * inverse
            weights[k, j, m + 1] = (slope * centre - mean) * inverse
            for other in range(j + 1):
                covariance[k, j, other] = covariance[k, other, j] = dot(ramp, basis[other], n)
    return weights, covariance


@kernel
def distinct_quantiles(ordered: Floats, levels: Floats) -> tuple[Ints, Floats, Floats]:
    """For b sorted columns, (b, n), with any NaN last: how many distinct values each has; their least and largest,
    (b, 2); and their quantiles, (b, len(levels)). It overwrites `ordered`."""
    counts = np.zeros(len(ordered), np.int64)
    ends = np.zeros((len(ordered), 2))
    quantiles = np.zeros((len(ordered), len(levels)))
    for k in range(len(ordered)):
        row = ordered[k]
        count = 0
        for value in row:
            if value == value and (count == 0 or value > row[count - 1]):
                row[count] = value
                count += 1
        if count == 0:
            continue
        counts[k] = count
        ends[k, 0] = row[0]
        ends[k, 1] = row[count - 1]
        for j in range(len(levels)):
            place = levels[j] * (count - 1)
            below = int(place)
            quantiles[k, j] = row[below] + (place - below) * (row[min(below + 1, count - 1)] - row[below])
    return counts, ends, quantiles
