"""Whitening along the rows, in time linear in their number.

A recursion visits the rows in `order`. At place t it predicts the value from those before it,

    prediction_t = keep_t * prediction_(t-1) + gain_t * value_(t-1),

and the whitened value is (value_t - prediction_t) * scale_t. `steps` holds keep, gain and scale, (3, n).
"""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import kernel


@kernel
def whiten_series(values: Floats, order: Ints, steps: Floats) -> Floats:
    """Whiten each row of `values`, (m, n)."""
    out = np.empty_like(values)
    for k in range(len(values)):
        source, target = values[k], out[k]
        prediction = value = 0.0
        for t in range(len(order)):
            prediction = steps[0, t] * prediction + steps[1, t] * value
            value = source[order[t]]
            target[order[t]] = (value - prediction) * steps[2, t]
    return out


@kernel
def whiten_series_transposed(values: Floats, order: Ints, steps: Floats) -> Floats:
    """Apply the transpose of `whiten_series` to each row of `values`."""
    out = np.empty_like(values)
    for k in range(len(values)):
        to_prediction = to_value = 0.0
        for t in range(len(order) - 1, -1, -1):
            own = values[k, order[t]] * steps[2, t]
            out[k, order[t]] = own + to_value
            to_prediction -= own
            to_value = steps[1, t] * to_prediction
            to_prediction *= steps[0, t]
    return out


@kernel
def colour_series(values: Floats, order: Ints, steps: Floats) -> Floats:
    """Undo `whiten_series` on each row of `values`."""
    out = np.empty_like(values)
    for k in range(len(values)):
        prediction = value = 0.0
        for t in range(len(order)):
            prediction = steps[0, t] * prediction + steps[1, t] * value
            value = out[k, order[t]] = prediction + values[k, order[t]] / steps[2, t]
    return out


@kernel
def moving_average_steps(lags: Floats, rho: float) -> Floats:
    """The recursion for correlation `rho` between neighbours whose entry in `lags`, (n,), is 1."""
    steps = np.empty((3, len(lags)))
    variance = 1.0
    for t in range(len(lags)):
        gain = rho / variance if lags[t] == 1 else 0.0
        variance = 1 - gain * rho
        steps[0, t], steps[1, t], steps[2, t] = -gain, gain, 1 / math.sqrt(variance)
    return steps


@kernel
def multiply_groups(values: Floats, cells: Ints, pattern: Ints, matrices: Floats) -> Floats:
    """Multiply each group's part of each row of `values`, (m, n), by the matrix of its pattern.

    `cells`, (groups, positions), holds row numbers, negative where a group lacks a position. `pattern`,
    (groups,), picks from `matrices`, (patterns, positions, positions).
    """
    out = np.empty_like(values)
    m, positions = len(values), cells.shape[1]
    given, total = np.empty((positions, m)), np.empty(m)
    for g in range(len(cells)):
        for j in range(positions):
            for k in range(m):
                given[j, k] = values[k, cells[g, j]] if cells[g, j] >= 0 else 0.0
        for j in range(positions):
            if cells[g, j] >= 0:
                for k in range(m):
                    total[k] = 0.0
                for i in range(positions):
                    share = matrices[pattern[g], j, i]
                    if share != 0:
                        for k in range(m):
                            total[k] += share * given[i, k]
                for k in range(m):
                    out[k, cells[g, j]] = total[k]
    return out
