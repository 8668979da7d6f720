"""Orthogonal bases of many columns, such as a large factor's, in a small part of the time of a QR factorisation."""

import numpy as np
from scipy.linalg import get_lapack_funcs
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats

MANY, SPARSE = 100, 0.05
"""Fewer columns are not worth it. Columns with a smaller share of non-zero cells are multiplied as such."""
MOST_CONDITION = 1e6
"""The trace of their inverse Gram matrix, at a unit diagonal. Orthogonality is lost in proportion."""


def _operand(columns: Floats) -> Floats | csr_array:
    return csr_array(columns) if np.count_nonzero(columns) < SPARSE * columns.size else columns


def inverse_root(columns: Floats) -> Floats | None:
    """The upper triangle T that makes `columns @ T`, (n, q), orthonormal, if they are many and plainly independent."""
    if columns.shape[1] < MANY:
        return None
    operand = _operand(columns)
    gram = (operand.T @ operand).toarray() if isinstance(operand, csr_array) else columns.T @ columns
    if not np.all(np.isfinite(length := np.sqrt(gram.diagonal())) & (length > 0)):
        return None
    gram = gram / length / length[:, None]
    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (gram,))
    root, failed = factorise(gram)
    if failed:
        return None
    inverse = invert(root)[0]
    return inverse / length[:, None] if np.sum(inverse**2) < MOST_CONDITION else None


def orthonormal(columns: Floats, centre: bool = False) -> tuple[Floats, Floats]:
    """An orthonormal basis of `columns`, (n, q), and the upper triangle T for which it is `columns @ T`.

    With `centre`, the first column is of ones, and the others may lie far from zero.
    """
    if (inverse := inverse_root(columns)) is not None:
        return _operand(columns) @ inverse, inverse
    shift = np.eye(columns.shape[1])
    if centre:
        shift[0, 1:] = -columns[:, 1:].mean(axis=0)
        columns = columns + (shift[0] - np.eye(len(shift))[0])
    basis, triangle = np.linalg.qr(columns)
    return basis, shift @ np.linalg.inv(triangle)


def steady_root(xx: Floats) -> Floats:
    """The Cholesky factor of a Gram matrix, steadied against repeated columns."""
    return np.linalg.cholesky(xx + np.diag(1e-9 * np.abs(xx.diagonal()) + 1e-9 * xx.max(initial=1e-100)))
