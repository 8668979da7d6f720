"""What follows from the probabilities of the classes, whichever model gives them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.design.rows import Rows, pick_rows
from slabfit.data.read.stack import batches
from slabfit.models.draws.labels import field_frame, require_choice
from slabfit.models.draws.moments import CELLS, kept_draws
from slabfit.models.observations.description import Calibration
from slabfit.models.observations.family import Family
from slabfit.models.observations.link.law import frequencies
from slabfit.models.observations.link.prediction import randomised
from slabfit.models.observations.protocol import Fitted, NewRows


@dataclass(frozen=True)
class ClassFamily(Family):
    """Each row is of one of K classes. A weight counts identical rows.

    Attributes:
        labels: The classes' names.
        values: What stands for each in `rows.y`.
    """

    labels: tuple[str, ...]
    values: Floats

    measure = "probability"
    reads_classes = True
    plots = ("qq", "smooth", "calibration")

    @property
    def classes(self) -> tuple[str, ...]:
        return self.labels

    def probabilities(self, fit: Fitted, rows: Rows, draws: Ints) -> Floats:
        """(draws, K, n). What is unknown of a row, such as a new group's effect, has one value in each draw."""
        raise NotImplementedError

    def predict_link(self, fit: Fitted, rows: Rows, level: float) -> pd.DataFrame:
        """`predict` on the scale of the linear predictor."""
        raise NotImplementedError

    def ranks(self, fitted: Floats) -> Floats:
        """(K, n): the order of the classes in each row's quantile residual, given their `fitted` probabilities."""
        raise NotImplementedError

    def indicators(self, rows: Rows) -> Floats:
        """(K, n): 1 for each row's class."""
        return 1.0 * (self.values[:, None] == rows.y[:, 0])

    def codes(self, rows: Rows) -> Ints:
        """(n,): the number of each row's class."""
        return self.indicators(rows).argmax(axis=0)

    def totals(self, rows: Rows) -> Floats:
        """(K,): the rows of each class."""
        return self.indicators(rows) @ frequencies(rows)

    def counted_classes(self, rows: Rows) -> list[str]:
        """Such as "mild (31)"."""
        return [f"{label} ({total:,.0f})" for label, total in zip(self.labels, self.totals(rows), strict=True)]

    def blocks(self, rows: Rows, draws: Ints) -> Iterator[Rows]:
        """The rows, as many at a time as a working array holds."""
        for places in batches(np.arange(len(rows)), len(draws) * len(self.labels), CELLS):
            yield pick_rows(rows, places)

    def by_class(self, parts: list[Floats], index: pd.Index) -> pd.DataFrame:
        """From each block's means and limits, (3, K, rows)."""
        fields = dict(zip(("mean", "lower", "upper"), np.concatenate(parts, axis=2), strict=True))
        return field_frame(fields, self.labels, index).rename_axis(columns=["class", None])

    def predict(self, fit: Fitted, new: NewRows, level: float, interval: str | None, scale: str) -> pd.DataFrame:
        rows = self.new_rows(fit, new, observed=False)
        if scale == "link":
            return self.predict_link(fit, rows, level)
        draws = kept_draws(fit.posterior)
        parts = [mean_and_limits(self.probabilities(fit, block, draws), level) for block in self.blocks(rows, draws)]
        return self.by_class(parts, rows.index)

    def fitted_values(self, fit: Fitted) -> Floats:
        draws = kept_draws(fit.posterior)
        blocks = self.blocks(fit.samples.rows, draws)
        return np.hstack([self.probabilities(fit, block, draws).mean(axis=0) for block in blocks])

    def residuals(self, fit: Fitted, kind: str | None) -> Floats:
        require_choice("kind", kind or "quantile", "quantile", "raw", "whitened")
        observed = self.indicators(fit.samples.rows)
        fitted = fit.fitted_values
        if kind == "raw":
            return observed - fitted
        ranks = self.ranks(fitted)
        own = np.sum(observed * ranks, axis=0)
        below = np.sum(fitted * (ranks < own), axis=0)
        above = np.sum(fitted * (ranks > own), axis=0)
        return randomised(below, above, np.random.default_rng([fit.posterior.seed, 2]))[None]

    def replicates(self, fit: Fitted, count: int, rng: np.random.Generator) -> pd.DataFrame:
        rows = fit.samples.rows
        require_memory(48 * count * len(rows), f"{count:,} replicates of {len(rows):,} rows")
        draws = np.resize(rng.permutation(len(fit.posterior.named)), count)
        codes = []
        for block in self.blocks(rows, draws):
            at_most = self.probabilities(fit, block, draws).cumsum(axis=1)[:, :-1]
            codes.append(np.sum(at_most < rng.random((count, 1, len(block))), axis=1))
        classes = np.array(self.labels, dtype=object) if fit.samples.labels else self.values
        return pd.DataFrame(classes[np.hstack(codes).T], rows.index, pd.RangeIndex(count, name="replicate"))

    def covariance(self, fit: Fitted) -> pd.DataFrame:
        raise InputError(f"covariance() needs normal errors, which the {self.name} family lacks.")

    def scored(self, rows: Rows) -> list[Any]:
        return [rows.y, rows.trials, frequencies(rows)]

    def calibration(self, fit: Fitted) -> Calibration:
        """Each row counts once for each class, as being in it or not."""
        rows = fit.samples.rows
        trials = np.tile(frequencies(rows), len(self.labels))
        return Calibration(fit.fitted_values.ravel(), trials * self.indicators(rows).ravel(), trials, bounded=True)

    def facts(self, fit: Fitted) -> dict[str, Any]:
        return super().facts(fit) | {"classes": list(self.labels)}


def mean_and_limits(draws: Floats, level: float) -> Floats:
    """(3, ...), along the first axis."""
    tail = (1 - level) / 2
    return np.array([draws.mean(axis=0), *np.quantile(draws, [tail, 1 - tail], axis=0)])
