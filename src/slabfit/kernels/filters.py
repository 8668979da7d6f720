"""Whitening along the rows, in time linear in their number.

A recursion visits the rows in `order`. At place t it predicts the value from those before it,

    prediction_t = keep_t * prediction_(t-1) + gain_t * value_(t-1),

and the whitened value is (value_t - prediction_t) * scale_t. `steps` holds keep, gain and scale, (3, n).
"""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import brief_kernel, kernel


@kernel
def whiten_series(values: Floats, order: Ints, steps: Floats) -> Floats:
    """Whiten each row of `values`, (m, n). Two at a time keep the processor busy while each waits on itself."""
    out = np.empty_like(values)
    for k in range(0, len(values), 2):
        next_k = min(k + 1, len(values) - 1)
        one, other, white_one, white_other = values[k], values[next_k], out[k], out[next_k]
        first = second = first_value = second_value = 0.0
        for t in range(len(order)):
            row, keep, gain, scale = np.uint64(order[t]), steps[0, t], steps[1, t], steps[2, t]
            first, second = keep * first + gain * first_value, keep * second + gain * second_value
            first_value, second_value = one[row], other[row]
            white_one[row], white_other[row] = (first_value - first) * scale, (second_value - second) * scale
    return out


@brief_kernel
def series_log_dets(order: Ints, steps: Floats, variance: float) -> Floats:
    """Each row's part in the log determinant of the precision, at this marginal variance."""
    log_dets = np.empty(len(order))
    for t in range(len(order)):
        repeated = t > 0 and steps[2, t] == steps[2, t - 1]
        log_dets[order[t]] = log_dets[order[t - 1]] if repeated else math.log(steps[2, t] ** 2 / variance)
    return log_dets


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


@brief_kernel
def autoregressive_steps(lags: Floats, rho: float) -> Floats:
    """The recursion for correlation `rho ** lag`, where `lags`, (n,), is infinite at the start of a series.

    A negative rho has no meaning at a fractional lag, which then counts as unrelated.
    """
    steps = np.zeros((3, len(lags)))
    known, gain, scale = 0.0, 0.0, 1.0
    for t, lag in enumerate(lags):
        steps[2, t] = 1.0
        if lag < math.inf:
            if lag != known:
                known, gain = lag, (rho if lag == np.rint(lag) else max(rho, 0.0)) ** lag
                scale = 1 / math.sqrt(max(1 - gain * gain, 1e-15))
            steps[1, t], steps[2, t] = gain, scale
    return steps


@brief_kernel
def exchangeable_steps(places: Ints, rho: float) -> Floats:
    """The recursion for one correlation in a group, where `places`, (n,), counts the rows before each in its own."""
    steps = np.zeros((3, len(places)))
    for t, known in enumerate(places):
        steps[2, t] = 1.0
        if known:
            possible = max(rho, -(1 - 1e-12) / known)
            gain = possible / (1 + (known - 1) * possible)
            steps[0, t], steps[1, t] = 1 - gain, gain
            steps[2, t] = 1 / math.sqrt(max(1 - known * gain * possible, 1e-15))
    return steps


@brief_kernel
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
