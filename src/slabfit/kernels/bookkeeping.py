"""A block's small chores, each of which would take a dozen calls of NumPy."""

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import brief_kernel


@brief_kernel
def _place(sorted_values: Ints, value: int) -> int:
    """How many of `sorted_values` are below `value`."""
    low, high = 0, len(sorted_values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sorted_values[middle] < value else (low, middle)
    return low


@brief_kernel
def working_set(listed: Ints, index: Ints, values: Floats, units: int, width: int) -> tuple[Ints, Floats]:
    """The distinct units of the sorted list `listed`, and their coefficients, `width` to a unit, side by side.

    The non-zero coefficients are `values`. Coefficient r of unit k has the number `r * units + k` in `index`.
    """
    distinct, count = np.empty(len(listed), np.int64), 0
    for unit in listed:
        if not count or unit != distinct[count - 1]:
            distinct[count] = unit
            count += 1
    theta = np.zeros(count * width)
    for j in range(len(index)):
        theta[_place(distinct[:count], index[j] % units) * width + index[j] // units] = values[j]
    return distinct[:count], theta


@brief_kernel
def count_block(units: Ints, pip: Floats, theta: Floats, core: Ints, sums: Floats, departures: Floats) -> None:
    """Add the means over iterations of `pip`, (iterations, m), to a `Tally`'s sums. `theta` has the same draws."""
    width, share = theta.shape[1] // max(len(units), 1), 1 / len(pip)
    for k in range(len(units)):
        place = _place(core, units[k])
        in_core = place < len(core) and core[place] == units[k]
        for iteration in range(len(pip)):
            sums[units[k]] += share * pip[iteration, k]
            if in_core and theta[iteration, k * width] != 0:
                sums[len(sums) - len(core) + place] += share
                departures[place] += share * (1 - pip[iteration, k])


@brief_kernel
def non_zeros(index: Ints, theta: Floats) -> tuple[Ints, Ints, Floats]:
    """Of draws `theta`, (draws, m): how many are not zero in each, their entries in `index` and their values."""
    counts, total = np.zeros(len(theta), np.int64), 0
    numbers, values = np.empty(theta.size, np.int64), np.empty(theta.size)
    for draw in range(len(theta)):
        for k in range(len(index)):
            if theta[draw, k] != 0:
                numbers[total], values[total] = index[k], theta[draw, k]
                counts[draw] += 1
                total += 1
    return counts, numbers[:total].copy(), values[:total].copy()
