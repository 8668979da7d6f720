"""Which candidates are in: lists, groups and whole models."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.design.problem import Problem
from slabfit.data.design.units import Units
from slabfit.data.read.table import Header
from slabfit.models.draws.labels import as_names, require_count, require_share, split_name
from slabfit.models.draws.posterior import Posterior


def selected(pip: pd.Series, fdr: float | None) -> list[Any]:
    """The likeliest first. Equal probabilities are taken or left together, whatever the column order."""
    ranked = pip[pip > 0].sort_values(ascending=False, kind="stable")
    if fdr is None:
        return list(ranked.index[ranked > 0.5])
    require_share("fdr", fdr, ends=True)
    values = ranked.to_numpy()
    rates = np.cumsum(1 - values) / np.arange(1, len(values) + 1)
    ends = np.flatnonzero((rates <= fdr) & (np.diff(values, append=0.0) < 0))
    return list(ranked.index[: ends.max(initial=-1) + 1])


def group_probabilities(design: Problem, posterior: Posterior, pip: Floats, groups: Any) -> pd.Series:
    """The probability that any of each group is in. The name of a unit or a text column stands for its candidates."""
    units = posterior.units
    named = {name: members.tolist() for name, members in zip(units.names, units, strict=True)}
    if groups is None:
        groups = _default_groups(design, units)
    if not isinstance(groups, Mapping):
        raise InputError('group_pip takes a dict from a name to candidates, such as {"gene": ["x1", "x2"]}.')
    p = len(design.candidates)
    header = Header(list(design.candidates), "the candidates")
    known = design.factors | {str(name): own for name, own in named.items()}
    leaders = units.leaders(p)
    owners = []
    members = []
    for number, names in enumerate(groups.values()):
        own = set()
        for name in as_names(names):
            responses, bare = split_name(name, design.responses)
            own |= {r * p + leaders[j] for j in known.get(bare) or [header.place(bare)] for r in responses}
        members += own
        owners += [number] * len(own)
    membership = csr_array((np.ones(len(members)), (members, owners)), shape=(len(pip), len(groups)))
    index = pd.Index(list(groups), name="group", tupleize_cols=False)
    return pd.Series(any_in(posterior.theta, pip, membership), index, name="pip")


def _default_groups(design: Problem, units: Units) -> dict[Any, list[Any]]:
    """Each group and text column by itself; under `s(.)`, also each numeric column with its bend."""
    curves = {name: [design.candidates[j] for j in own] for name, own in design.curves.items()}
    groups = {name: [name] for name in units.names[: len(units) - len(design.bend_columns)] or design.factors}
    return groups | {name: own for name, own in curves.items() if name not in groups}


def any_response(theta: csr_array, pip: Floats, responses: int) -> Floats:
    """(p,): the probability that a column affects any response."""
    p = len(pip) // responses
    units = np.arange(len(pip))
    return any_in(theta, pip, csr_array((np.ones(len(pip)), (units, units % max(p, 1))), shape=(len(pip), p)))


def any_in(theta: csr_array, pip: Floats, membership: csr_array) -> Floats:
    """For each column of `membership`, (R * p, groups), the probability that any of its members is in.

    It is the expected number of members that are in, which `pip` gives precisely, over the mean number in the
    draws that have any. So it lies between the largest `pip` and their sum, as counting draws would not.
    """
    counts = csr_array((theta != 0) @ membership)
    groups = membership.shape[1]
    hits, total = (
        np.bincount(counts.indices, minlength=groups),
        np.bincount(counts.indices, counts.data, groups),
    )
    estimate = pip @ membership * np.divide(hits, total, out=np.ones(groups), where=hits > 0)
    # Where the group is nearly always in, counting is the more precise.
    counted = hits / theta.shape[0]
    estimate = np.minimum(counted * counted + (1 - counted) * estimate, pip @ membership)
    largest = np.zeros(groups)
    members, owners = membership.nonzero()
    np.maximum.at(largest, owners, pip[members])
    return np.clip(estimate, largest, 1.0)


def top_models(theta: csr_array, labels: pd.Index, top: int) -> pd.DataFrame:
    """The supports that were drawn most often. `theta` has a column for each unit."""
    require_count("top", top)
    indices = theta.sorted_indices().indices
    counts = Counter(indices[start:stop].tobytes() for start, stop in pairwise(theta.indptr.tolist()))
    found = [(np.frombuffer(key, indices.dtype), count) for key, count in counts.most_common(top)]
    rows = [(list(labels[support]), len(support), count / theta.shape[0]) for support, count in found]
    return pd.DataFrame(rows, columns=pd.Index(["members", "size", "probability"]))
