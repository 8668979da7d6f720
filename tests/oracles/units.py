"""The units of a `Model`. Given its slab variance t, a unit's effects are `root` times independent Normal(0, t)."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import block_diag

from oracles.splines import bend


@dataclass
class Unit:
    name: str
    names: list
    """Of its columns. `None` is a level that only new rows have."""
    columns: np.ndarray
    """(n, names)."""
    root: np.ndarray
    stratum: str = "size"
    """The field of `SpikeSlab` that has its size prior."""


def units_of(model):
    """The groups, the other candidates, any products, and any bends."""
    own = {name: _single(model, name) for name in model.candidates}
    groups = model.prior.groups or {}
    grouped = {name for names in groups.values() for name in names}
    units = [_group(model, name, [own[column] for column in names]) for name, names in groups.items()]
    units += [unit for name, unit in own.items() if name not in grouped]
    units += [_product(model, a, b) for a, b in combinations(own.values(), 2) if model.formula.pairs]
    many = [name for name in own if model.table[name][model.rows].nunique() >= 10]
    return units + [_bend(model, name) for name in many if model.formula.curves]


def _bend(model, name):
    columns = bend(model.column(name), model.rows, model.weights)
    names = [f"s({name})", *(f"s({name})[{k}]" for k in range(2, 9))]
    return Unit(names[0], names, columns, np.eye(8) / np.sqrt(8), "curves")


def _single(model, name):
    """A text column's levels have independent effects, less their mean, which vary as much as one number's effect."""
    values = model.table[name].to_numpy()
    if not isinstance(values[0], str):
        return Unit(name, [name], model.column(name)[:, None], np.array([[1 / model.unit(name)]]))
    known = sorted(set(values[model.rows]))
    levels, count = [*known, *sorted(set(values) - set(known))], len(known)
    root = (np.eye(len(levels)) - (np.arange(len(levels)) < count) / count) * np.sqrt(count / (count - 1))
    names = [f"{name}[{level}]" if level in known else None for level in levels]
    return Unit(name, names, (values[:, None] == np.array(levels)) * 1.0, root)


def _group(model, name, parts):
    """Its fitted values are isotropic in the span of its columns, with the mean square t."""
    columns, root = np.hstack([part.columns for part in parts]), block_diag(*(part.root for part in parts))
    if model.standardize:
        spectrum, axes = np.linalg.eigh(np.atleast_2d(np.cov((columns @ root)[model.rows].T, bias=True)))
        kept = spectrum > 1e-9
        root = root @ axes[:, kept] / np.sqrt(spectrum[kept])
    return Unit(name, [own for part in parts for own in part.names], columns, root / np.sqrt(root.shape[1]))


def _product(model, a, b):
    left, right = (part.columns - part.columns[model.rows].mean(axis=0) for part in (a, b))
    columns = np.einsum("ni,nj->nij", left, right).reshape(model.n, -1)
    names = [first and second and f"{first}:{second}" for first in a.names for second in b.names]
    alone = np.array([[1 / columns[model.rows].std() if model.standardize else 1.0]])
    return Unit(f"{a.name}:{b.name}", names, columns, np.kron(a.root, b.root) if len(names) > 1 else alone, "pairs")
