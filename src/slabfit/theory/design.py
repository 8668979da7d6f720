"""The compatibility numbers of a design matrix."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.theory.arguments import whole_number

ENUMERATION = 5e7
"""The most work in an enumeration. A support of size k costs k^3 for its spectrum and k 2^k / 16 in signs."""
PRODUCTS = 1e10
"""The most multiplications to spend on X'X."""
CELLS = 2**21
STARTS, LARGEST_SEARCHED, LARGEST_SPECTRUM = 6, 300, 1000


class Bounds(NamedTuple):
    """A number is known to lie from `lower` to `upper`."""

    lower: float
    upper: float


@dataclass(frozen=True, repr=False)
class Compatibility:
    """How well sparse combinations of a matrix's columns can be told from zero: from 0 (not at all) to 1.

    Attributes:
        s: The largest support.
        phi1_bounds: Bounds on `phi1`, which are equal if it is exact.
        phi2_bounds: The same for `phi2`.
        exact: Whether both numbers are known.
    """

    s: int
    phi1_bounds: Bounds
    phi2_bounds: Bounds
    exact: bool

    @property
    def phi1(self) -> float | Bounds:
        """The uniform compatibility number if `exact`, and otherwise its bounds."""
        return self.phi1_bounds.upper if self.exact else self.phi1_bounds

    @property
    def phi2(self) -> float | Bounds:
        """The smallest scaled singular value if `exact`, and otherwise its bounds."""
        return self.phi2_bounds.upper if self.exact else self.phi2_bounds

    def __repr__(self) -> str:
        return f"Compatibility(s={self.s}, phi1={self.phi1}, phi2={self.phi2}, exact={self.exact})"


def compatibility(X: Any, s: int, *, bounds: bool = False) -> Compatibility:
    """The compatibility numbers of Jeong and Ghosal's section 2.1, which divide the rates in their Theorem 3.

    Over the vectors theta with k non-zero entries, 1 <= k <= s, and with |X| the largest norm of a column,

        phi1 = inf |X theta|_2 sqrt(k) / (|X| |theta|_1),    phi2 = inf |X theta|_2 / (|X| |theta|_2).

    Where every column has the norm sqrt(n), they are phi and psi in Lee, Chae and Lin's section 2.4.

    Supports are enumerated if that takes no more than a few seconds. Otherwise the upper bounds come from a
    greedy search, and the lower bounds from Gershgorin's circles and the spectrum of X'X. The lower bounds
    are 0 where X'X is itself too costly.

    Args:
        X: A matrix of numbers, as an array, a frame or a sparse matrix. It is neither centred nor scaled.
        s: The largest support.
        bounds: Give the bounds even where enumeration is possible.

    Returns:
        The two numbers, or their bounds.

    Raises:
        InputError: X is not a complete matrix of numbers, or s is not a positive whole number.
    """
    s = whole_number("s", s, 1)
    matrix = _scaled(X)
    n, p = matrix.shape
    squares = np.einsum("ij,ij->j", matrix, matrix)
    size = min(s, p)
    if size > n or size == 1 or squares.min() == 0:
        phi1 = phi2 = math.sqrt(squares.min()) * (size <= n)
    elif not bounds and _can_enumerate(n, p, size):
        phi1, phi2 = _enumerate(matrix.T @ matrix, size)
    else:
        lower, starts = _lower_bound(matrix, squares, size)
        phi1, phi2 = np.min([_search(matrix, squares, start, size) for start in starts], axis=0).tolist()
        return Compatibility(s, Bounds(min(lower, phi1), phi1), Bounds(min(lower, phi2), phi2), phi1 == 0)
    return Compatibility(s, Bounds(phi1, phi1), Bounds(phi2, phi2), True)


def _scaled(X: Any) -> Floats:
    """X over the largest norm of a column."""
    try:
        require_memory(9 * math.prod(np.shape(X)), "a dense copy of X")
        matrix = np.array(X.toarray() if issparse(X) else X, dtype=float)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a matrix of numbers: {error}.") from None
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"X must be a matrix with rows and columns, not of shape {matrix.shape}.")
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"X has an empty or infinite cell in row {row}, column {column}. Fill it in or drop it.")
    if not matrix.any():
        raise InputError("X is all zeros, so it has no compatibility numbers.")
    matrix /= max(matrix.max(), -matrix.min())
    matrix /= math.sqrt(np.einsum("ij,ij->j", matrix, matrix).max())
    return matrix


def _can_enumerate(n: int, p: int, size: int) -> bool:
    work = itertools.accumulate(math.comb(p, k) * (k**3 + k * 2**k // 16 + 16) for k in range(1, size + 1))
    return n * p * p <= PRODUCTS and all(total <= ENUMERATION for total in work)


def _is_singular(spectrum: Floats) -> bool:
    return bool(np.any(spectrum[..., 0] <= 1e-15 * spectrum.shape[-1] * spectrum[..., -1]))


def _enumerate(gram: Floats, size: int) -> tuple[float, float]:
    """On a support, the largest |theta|_1^2 / theta'G theta is the largest v'G^-1 v over signs v."""
    first = second = float(gram.diagonal().min())
    for k in range(2, size + 1):
        signs = np.array([(1, *rest) for rest in itertools.product((1.0, -1.0), repeat=k - 1)])
        supports = itertools.combinations(range(len(gram)), k)
        while len(batch := np.array(list(itertools.islice(supports, max(CELLS // signs.size, 1))))):
            spectrum, axes = np.linalg.eigh(gram[batch[:, :, None], batch[:, None, :]])
            if _is_singular(spectrum):
                return 0.0, 0.0
            first = min(first, k / float(((signs @ axes) ** 2 @ (1 / spectrum[..., None])).max()))
            second = min(second, float(spectrum.min()))
    return math.sqrt(first), math.sqrt(second)


def _lower_bound(matrix: Floats, squares: Floats, size: int) -> tuple[float, Ints]:
    """A bound under both numbers, and the columns from which to search for an upper one."""
    n, p = matrix.shape
    scanned = min(p, max(int(PRODUCTS / (n * p)), 1), max(20 * CELLS // p, 1))
    step = max(CELLS // p, 1)
    circles = np.empty(scanned)
    nearest = np.empty(scanned)
    for start in range(0, scanned, step):
        own = np.arange(start, min(start + step, scanned))
        rows = np.abs(matrix[:, own].T @ matrix)
        rows[np.arange(len(own)), own] = 0.0
        nearest[own] = np.max(rows / np.sqrt(squares), axis=1) / np.sqrt(squares[own])
        circles[own] = squares[own] - np.partition(rows, p - size + 1, axis=1)[:, p - size + 1 :].sum(axis=1)
    least = float(circles.min()) if scanned == p else 0.0
    if scanned == p <= min(n, LARGEST_SPECTRUM):
        least = max(least, float(np.linalg.eigvalsh(matrix.T @ matrix)[0]))
    return math.sqrt(max(least - 1e-13, 0.0)), np.append(np.argsort(-nearest)[:STARTS], squares.argmin())


def _search(matrix: Floats, squares: Floats, start: int, size: int) -> tuple[float, float]:
    """Upper bounds from a support that grows by the columns that best cancel its weakest combination."""
    support = np.array([start])
    first = math.inf
    size = min(size, LARGEST_SEARCHED)
    while True:
        columns = matrix[:, support]
        spectrum, axes = np.linalg.eigh(columns.T @ columns)
        if _is_singular(spectrum):
            return 0.0, 0.0
        signs = np.where(axes[:, 0] < 0, -1.0, 1.0)
        first = min(first, len(support) / float((signs @ axes) ** 2 @ (1 / spectrum)))
        if len(support) == size:
            return math.sqrt(first), math.sqrt(spectrum[0])
        # Twice the smaller eigenvalue of each column's 2 x 2 Gram matrix with that combination.
        paired = squares + spectrum[0] - np.hypot(squares - spectrum[0], 2 * (columns @ axes[:, 0]) @ matrix)
        paired[support] = np.inf
        support = np.append(support, np.argsort(paired)[: min(1 + len(support) // 4, size - len(support))])
