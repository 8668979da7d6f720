"""Products of vectors and matrices, the larger ones by SciPy's BLAS."""

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import kernel, lean_kernel

add_symbol("slabfit_dsyrk", get_cython_function_address("scipy.linalg.cython_blas", "dsyrk"))
_dsyrk = types.ExternalFunction("slabfit_dsyrk", types.void(*[types.intp] * 10))
_UPPER, _PLAIN, _TRANSPOSED = b"UNT"


@lean_kernel
def dot(a: Floats, b: Floats, count: int) -> float:
    """The product of the first `count` entries."""
    total = 0.0
    for t in range(count):
        total += a[t] * b[t]
    return total


@lean_kernel
def add_to(target: Floats, factor: float, vector: Floats) -> None:
    """`target += factor * vector`."""
    for t in range(len(target)):
        target[t] += factor * vector[t]


@kernel
def add_products(a: Floats, of_rows: bool, factor: float, out: Floats) -> None:
    """Add `factor` times the products of the rows of `a`, or columns, to the symmetric `out`. Both in C order."""
    if a.size == 0:
        return
    sizes, numbers = np.empty(4, np.int32), np.empty(3)
    sizes[0], sizes[1], sizes[2] = len(out), a.shape[1] if of_rows else len(a), a.shape[1]
    letters, numbers[0], numbers[1] = np.empty(2, np.uint8), factor, 1.0
    letters[0], letters[1] = _UPPER, _TRANSPOSED if of_rows else _PLAIN
    i, x, c = np.intp(sizes.ctypes.data), np.intp(numbers.ctypes.data), np.intp(letters.ctypes.data)
    _dsyrk(c, c + 1, i, i + 4, x, np.intp(a.ctypes.data), i + 8, x + 8, np.intp(out.ctypes.data), i)
    # Numba frees an array after its last use, and so these must be used after the call.
    sizes[3], numbers[2], letters[0] = len(a), 0.0, 0
    for j in range(len(out)):
        for k in range(j):
            out[k, j] = out[j, k]


@kernel
def plain_products(vectors: Floats) -> Floats:
    """`vectors @ vectors.T`."""
    out = np.zeros((len(vectors), len(vectors)))
    add_products(vectors, True, 1.0, out)
    return out


@lean_kernel
def standardise(values: Floats, columns: Ints, centre: Floats, factor: Floats) -> None:
    """In place, take `centre[columns[j]]` off row j of `values` and multiply it by `factor[columns[j]]`."""
    for j in range(len(columns)):
        row, shift, times = values[j], centre[columns[j]], factor[columns[j]]
        for t in range(len(row)):
            row[t] = (row[t] - shift) * times
