"""A matrix of correlations R, as its eigenvalues and eigenvectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.read.genotypes.opening import Genotypes
from slabfit.data.read.stack import batches

NEGLIGIBLE = 1e-7
"""A smaller eigenvalue counts as zero."""
MOST_NEGATIVE = 0.1
"""The negative eigenvalues of correlations that were rounded, or computed pair by pair, sum to less of the trace."""
CELLS = 2**25
"""Of the genotypes that are decoded at once."""


@dataclass(frozen=True)
class Spectrum:
    """R = U diag(values) U'. A function of R is given as its values at `levels`, (k + 1,)."""

    values: Floats
    """(k,): the positive eigenvalues, in increasing order."""
    vectors: Floats
    """(p, k): U."""
    rounding: float = 0.0
    """The size of the most negative eigenvalue of the matrix that was given."""

    @classmethod
    def of_matrix(cls, r: Floats, origin: str) -> "Spectrum":
        """Of the nearest matrix that has no negative eigenvalue. `r` is overwritten."""
        values, vectors = eigh(r.T, overwrite_a=True, check_finite=False, driver="evd")
        if -values[values < 0].sum() > MOST_NEGATIVE * len(r):
            raise InputError(
                f"No samples could have the correlations in {origin}: it has an eigenvalue of {values[0]:.3g}. Give "
                "the signed correlations of all pairs, with none set to zero, or the panel's genotypes."
            )
        kept = values > NEGLIGIBLE
        return cls(values[kept], np.ascontiguousarray(vectors[:, kept]), max(-float(values[0]), 0.0))

    @classmethod
    def of_genotypes(cls, panel: Genotypes) -> "Spectrum":
        """With fewer samples than variants, from the samples' products, which is far quicker."""
        m, p = panel.shape
        require_memory(32 * p * min(m, p), f"the correlations of {p:,} variants")
        if m < p:
            return cls.of_root(_unit_rows(panel, np.arange(p)))
        r = np.empty((p, p))
        blocks = list(batches(np.arange(p), m, CELLS))
        for number, some in enumerate(blocks):
            rows = _unit_rows(panel, some)
            r[np.ix_(some, some)] = rows @ rows.T
            for earlier in blocks[:number]:
                r[np.ix_(some, earlier)] = block = rows @ _unit_rows(panel, earlier).T
                r[np.ix_(earlier, some)] = block.T
        return cls.of_matrix(r, panel.origin)

    @classmethod
    def of_root(cls, root: Floats) -> "Spectrum":
        """Of the products of its rows, (p, k)."""
        values, turn = eigh(root.T @ root, overwrite_a=True, check_finite=False, driver="evd")
        kept = values > NEGLIGIBLE
        return cls(values[kept], root @ (turn[:, kept] / np.sqrt(values[kept])))

    def root(self) -> Floats:
        """(p, k): rows whose products are R."""
        return self.vectors * np.sqrt(self.values)

    @cached_property
    def levels(self) -> Floats:
        """The eigenvalues, and then a zero for all the other directions."""
        return np.append(self.values, 0.0)

    @cached_property
    def counts(self) -> Floats:
        """How many directions each of the `levels` stands for."""
        return np.append(np.ones(len(self.values)), len(self.vectors) - len(self.values))

    def times(self, f: Floats, x: Floats) -> Floats:
        """f(R) x."""
        rest = self._rest(f)
        return self.vectors @ ((f[:-1] - rest) * (x @ self.vectors)) + rest * x

    def rows(self, f: Floats, places: Ints) -> Floats:
        """Some rows of f(R)."""
        rest = self._rest(f)
        rows = self.vectors[places] * (f[:-1] - rest) @ self.vectors.T
        rows[np.arange(len(places)), places] += rest
        return rows

    def diagonal(self, f: Floats) -> Floats:
        """Of f(R)."""
        rest = self._rest(f)
        return self._squares @ (f[:-1] - rest) + rest

    def squares(self, x: Floats) -> Floats:
        """The squared length of x at each of the `levels`."""
        along = x @ self.vectors
        return np.append(along**2, np.sum((x - self.vectors @ along) ** 2) * bool(self.counts[-1]))

    def _rest(self, f: Floats) -> float:
        return float(f[-1]) if self.counts[-1] else 0.0

    @cached_property
    def _squares(self) -> Floats:
        return self.vectors**2


def spreads(panel: Genotypes) -> Floats:
    """The standard deviation of each variant's calls."""
    m, p = panel.shape
    lengths = [np.linalg.norm(_centred(panel, some), axis=1) for some in batches(np.arange(p), m)]
    return np.concatenate(lengths) / np.sqrt(m)


def correlations(panel: Genotypes) -> Floats:
    """Between a few variants, none of them constant."""
    m, p = panel.shape
    require_memory(16 * m * p, f"the correlations of {p:,} variants")
    rows = _unit_rows(panel, np.arange(p))
    return rows @ rows.T


def _centred(panel: Genotypes, places: Ints) -> Floats:
    """(len(places), samples). A missing call is taken as the variant's mean."""
    rows = panel.take(places)
    rows[missing := np.isnan(rows)] = 0
    rows -= (rows.sum(axis=1) / np.maximum(len(panel) - missing.sum(axis=1), 1))[:, None]
    rows[missing] = 0
    return rows


def _unit_rows(panel: Genotypes, places: Ints) -> Floats:
    rows = _centred(panel, places)
    rows /= np.linalg.norm(rows, axis=1)[:, None]
    return rows
