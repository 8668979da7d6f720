"""A chain's kept draws, thinned so that a long run takes no more memory than a short one."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from slabfit.kernels.bookkeeping import non_zeros
from slabfit.sampler.protocols import Record, Trace

MOST_DRAWS = 4096
"""When a chain holds this many draws it drops every second one, and keeps half as many from then on."""
LEAST_DRAWS, DRAW_BYTES = 1024, 2**28
"""It does so from this many draws already, if they take this much memory."""

_Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Some draws of the coefficients: how many are non-zero in each, their numbers and their values."""


class Storage:
    """Every `spacing`th draw, in order."""

    def __init__(self, thinning: bool) -> None:
        self.count = 0
        self._thinning, self._seen, self._spacing = thinning, 0, 1
        self._records: list[Record] = []
        self._coefficients: list[list[_Sparse]] = []

    @property
    def thinned(self) -> bool:
        """Whether it has been full."""
        return self._spacing > 1

    def add(self, traces: Sequence[Trace], record: Record) -> None:
        """Keep those of a block's draws that fall on the spacing."""
        length = len(traces[0].theta)
        kept = slice(-self._seen % self._spacing, None, self._spacing)
        self._seen += length
        if count := len(range(length)[kept]):
            self.count += count
            self._records.append({name: values[kept] for name, values in record.items()})
            self._coefficients.append(
                [non_zeros(trace.index, np.ascontiguousarray(trace.theta[kept])) for trace in traces]
            )
        if self._thinning and self.count >= min(LEAST_DRAWS, MOST_DRAWS):
            per_draw = sum(values.nbytes for values in record.values()) / length
            if self.count >= MOST_DRAWS or self.count * per_draw > DRAW_BYTES:
                self._halve()

    def record(self) -> Record:
        """All kept draws but the coefficients."""
        self._records = [join(self._records)]
        return self._records[0]

    def coefficients(self, regression: int, width: int) -> csr_array:
        """One regression's coefficients, (draws, width)."""
        counts, index, values = self._joined(regression)
        return csr_array((values, index, np.append(0, np.cumsum(counts))), shape=(len(counts), width))

    def _joined(self, regression: int) -> list[np.ndarray]:
        parts = (block[regression] for block in self._coefficients)
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    def _halve(self) -> None:
        self._records = [{name: values[::2].copy() for name, values in self.record().items()}]
        halves = []
        for regression in range(len(self._coefficients[0])):
            counts, index, values = self._joined(regression)
            kept = np.repeat(np.arange(len(counts)) % 2 == 0, counts)
            halves.append((counts[::2], index[kept], values[kept]))
        self._coefficients = [halves]
        self.count = (self.count + 1) // 2
        self._spacing *= 2


def join(records: Sequence[Record]) -> Record:
    """Records end to end. Where the last axis varies in length, it is padded with zeros."""
    joined = {}
    for name in records[0]:
        parts = [record[name] for record in records]
        if len({part.shape[1:] for part in parts}) == 1:
            joined[name] = np.concatenate(parts)
            continue
        longest = max(part.shape[-1] for part in parts)
        joined[name] = np.zeros((sum(map(len, parts)), *parts[0].shape[1:-1], longest))
        start = 0
        for part in parts:
            joined[name][start : start + len(part), ..., : part.shape[-1]] = part
            start += len(part)
    return joined
