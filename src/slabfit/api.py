"""The calls that fit, and the `Fit` that they return."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from slabfit.fitting import refitting
from slabfit.fitting.run import fit_inputs, read, read_rows
from slabfit.models.draws.labels import require_share
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.observations.protocol import NewRows
from slabfit.models.observations.summary.observation import SummaryStatistics
from slabfit.models.options import Options
from slabfit.priors import Gaussian, InverseWishart, MeasurementPrior, SpikeSlab
from slabfit.results import storage
from slabfit.results.export import to_arviz
from slabfit.results.result import Result


class Fit(Result):
    """A posterior, with the design and the options that gave it. Everything is in the units of the data.

    With several responses, whatever is by candidate is by (response, candidate).

    Attributes:
        design: The rows and columns, or the locus, that were fitted.
        options: The other arguments of the call.
        posterior: The draws.
        inputs: The arguments that gave the data, which `update` reads again. A loaded fit has none.
    """

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def summary(self) -> Any:
        """A page of text, or of HTML in a notebook, that leads with the credible sets."""
        from slabfit.present.summary import summarise

        return summarise(self)

    def update(self, **changes: Any) -> "Fit":
        """Fit again, with some arguments of `fit` or `fit_summary` changed. The others stay, the seed too."""
        return _public(refitting.update(self, changes))

    def survival(
        self,
        new: Any,
        times: Any,
        candidates: Any = None,
        level: float = 0.95,
        covariates: Any = None,
        all_new: bool = False,
        censored: Any = None,
    ) -> pd.DataFrame:
        """A Cox fit's probability that a new row has no event up to and at each time.

        Among competing causes it is one less the event's cumulative incidence.

        Args:
            new: As for `predict`, like `candidates`, `level`, `covariates` and `all_new`. It needs the columns of any
                `strata()`.
            times: In the units of the fit's times. After a stratum's last fitted time, `lower` is zero and the
                other two keep their last values.
            censored: As for `fit`. Other codes than the fit's cost a refit.

        Returns:
            `mean`, `lower` and `upper`, by (row, time).
        """
        require_share("level", level)
        same = censored is None or replace(self.options, censored=censored).censored == self.options.censored
        fit = self if same else self.update(censored=censored)
        return fit.observation.survival(fit, NewRows(new, candidates, covariates, all_new), times, level)

    def sensitivity(self) -> pd.DataFrame:
        """`pip` beside refits with the prior size, then the slab's scale, divided and multiplied by 4."""
        return refitting.sensitivity(self)

    def plot(self, kind: str = "pip", ax: Any = None, term: str | None = None, genes: Any = None) -> Any:
        """Draw on Matplotlib axes.

        Args:
            kind: `pip`, `locus`, `manhattan`, `forest`, `trace`, `residuals`, `qq`, `acf`, `smooth`, `variance`,
                `density`, `graph`, `heatmap`, `calibration`, `roc` or `survival`.
            ax: The axes. By default, those of a new figure.
            term: For `smooth`, which one; for `trace`, a nuisance parameter or a named term to show alone;
                for `locus`, a region or a variant.
            genes: For `locus`, a BED or GTF file of genes to draw beneath it.
        """
        from slabfit.present.plots import plot

        return plot(self, kind, ax, term, genes)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from slabfit.present.report import write_report

        write_report(self, path)

    def to_arviz(self, names: Any = None) -> Any:
        """The draws for ArviZ: named terms, nuisance parameters, and the candidates `names`.

        By default those are the candidates with a probability of 0.01 or more, up to the likeliest 500.
        """
        return to_arviz(self, names)

    def save(self, path: str | os.PathLike[str], data: bool = True) -> None:
        """Write one file, whole or not at all, for `slabfit.load`.

        Args:
            path: The file.
            data: Keep the fitted rows. Without them the file has no sample's row, ID, genotype or random effect. It
                has the tables, the default credible sets and the draws, and predicts new samples.
        """
        storage.save(self, path, data)


def fit(
    formula: str,
    data: Any,
    *,
    candidates: Any = None,
    covariates: Any = None,
    match: str | None = None,
    family: str | None = None,
    event: str | float | bool | None = None,
    censored: Any = None,
    levels: Sequence[str | float] | None = None,
    errors: ErrorModel | Sequence[ErrorModel] | None = None,
    prior: SpikeSlab | None = None,
    term_priors: Mapping[str, Gaussian | InverseWishart | MeasurementPrior] | None = None,
    weights: str | None = None,
    missing: str = "impute",
    standardize: bool = True,
    debias: bool = True,
    chains: int = 4,
    threads: int | None = None,
    precision: float = 0.01,
    draws: int | None = None,
    max_time: float = 600.0,
    seed: int | None = None,
    progress: bool = True,
) -> Fit:
    """Compute the posterior of a spike-and-slab regression.

    Args:
        formula: Such as `"y ~ . + age + s(dose) + (1 + week | patient)"`, where `.` stands for the candidates.
        data: A pandas or polars frame, a dict of columns, or a file's path.
        candidates: What `.` stands for: column names, `columns(...)`, or a matrix (a frame, an array, a memory
            map, a sparse matrix, `genotypes(...)`, or the path of a table or a genotype file). By default, every
            column that the call uses nowhere else.
        covariates: A table or a path, matched by ID, or a list of the data's columns. Each column is a named term,
            unless the formula uses it otherwise or removes it.
        match: The ID column by which separate candidates and covariates line up with `data`, or
            `"index"` or `"position"`.
        family: `"gaussian"`, `"binomial"`, `"poisson"`, `"negative-binomial"`, `"cox"`, `"ordinal"` or
            `"multinomial"`. By default binomial for `cbind(successes, failures)` and, unless `errors` says otherwise,
            for a response of two values; Cox for `Surv(time, event)`; ordinal for ordered categories; multinomial for
            other labels; and else Gaussian.
        event: The value of a binomial response, or of the last column of `Surv`, that is the event. By default the
            larger number, true, `yes` or `case`; else the later category, or the later label in sorted order.
        censored: The codes of the last column of `Surv` that only mark the end of follow-up; by default 0. The others
            are causes that compete with the event, and get a hazard of their own for `survival`.
        levels: The levels of an ordinal response, from lowest to highest. Numbers and ordered categories need none.
        errors: One error model or a list. By default `Normal()`, unless the residuals show heavy tails or skew:
            then `StudentT(df, centre="mean")` with the `df` that suits them. For several responses, `Unstructured()`.
            Genotype files of several chromosomes also get `Kinship()`.
        prior: The prior on the candidates. By default `SpikeSlab()`.
        term_priors: By name: `Gaussian` for a named term (by default flat or, outside the Gaussian family, weak),
            `InverseWishart` for a grouping column, `MeasurementPrior` for a covariate in `me()`.
        weights: The name of a column. Row i has its variance divided by its weight. Outside the Gaussian family,
            a weight is a whole number that counts identical rows.
        missing: For empty candidate cells: `"impute"` them from the columns most like their own, `"drop"` the
            row, or `"raise"`.
        standardize: Apply the slab to candidates of unit variance and a response of unit spread, so that no result
            depends on units. Either way, default priors follow the response's spread, and results are in the
            user's units.
        debias: Give each named term its effect with the candidates held fixed, even those that predict it but are
            too weak to be selected; and, under errors that were chosen for you, its effect on the mean. `False`
            gives the plain posterior.
        chains: The number of Markov chains.
        threads: The number of threads; all cores by default. The result does not depend on it.
        precision: Sample until every inclusion probability has a Monte Carlo standard error below this, and
            every nuisance parameter has an effective size of 400 and an R-hat below 1.01 (`size` and `rate`: 100
            and 1.05).
        draws: Keep this many draws in each chain instead.
        max_time: Stop after this many seconds of set-up, warm-up and sampling, not counting compilation.
        seed: The same seed gives the same numbers, unless `max_time` ends the run.
        progress: Show a bar on a terminal or in a notebook.

    Returns:
        The posterior.

    Raises:
        InputError: The data, the formula or an argument cannot be used.

    Warns:
        ConvergenceWarning: The run ended with something unsettled.
    """
    given: dict[str, Any] = {
        "censored": censored,
        "levels": levels,
        "errors": errors,
        "term_priors": term_priors,
        "prior": SpikeSlab() if prior is None else prior,
    }
    options = Options(
        **given,
        family=family,
        event=event,
        weights=weights,
        missing=missing,
        match=match,
        standardize=standardize,
        debias=debias,
        chains=chains,
        threads=threads,
        precision=precision,
        draws=draws,
        max_time=max_time,
        seed=seed,
        progress=progress,
    )
    inputs = {"formula": formula, "data": data, "candidates": candidates, "covariates": covariates}
    return _public(fit_inputs(read_rows(formula, data, candidates, options, covariates), inputs, options))


def fit_summary(
    stats: Any,
    ld: Any,
    *,
    n: Any = None,
    panel: int | Mapping[str, int] | None = None,
    region: Any = None,
    mismatch: bool = True,
    columns: Mapping[str, Any] | None = None,
    prior: SpikeSlab | None = None,
    prior_weights: str | Mapping[str, str] | None = None,
    chains: int = 4,
    threads: int | None = None,
    precision: float = 0.01,
    draws: int | None = None,
    max_time: float = 600.0,
    seed: int | None = None,
    progress: bool = True,
) -> Fit:
    """Fine-map a locus from association results and the correlations between its variants.

    For studies of one trait in different people, such as ancestries, `stats` and `ld` are dicts by study. `n`, `panel`,
    `columns` and `prior_weights` may be too. The studies share which variants have effects.

    Args:
        stats: A frame or a file with z-scores, or effects and standard errors, as GWAS programs write them; or a
            Series or an array of z-scores.
        ld: A reference panel's genotypes, as a path or `genotypes(...)`. Or signed correlations, as an array, a frame
            labelled by variant, or a `.npy`, `.npz`, `.bin` or text file. Without labels they are in the order of
            `stats`. `None` allows one effect at most.
        n: The study's size, if `stats` has none; `(cases, controls)` for a binary trait.
        panel: The number of samples behind a matrix `ld`, if known.
        region: Such as `"1:25000000-26000000"`. Only that part of a file is kept in memory.
        mismatch: Allow for correlations that are not the study's own, and for outlying statistics. `False` takes them
            as exact, and gives what `fit` gives on the samples themselves under normal errors.
        columns: The columns of `stats` that are not recognised, by role: `variant`, `chromosome`, `position`,
            `effect_allele`, `other_allele`, `z`, `beta`, `odds_ratio`, `se`, `lower`, `upper`, `p`, `log10p`, `n`,
            `cases`, `controls`, `frequency`, `maf`, `test`, `flip` or `trait`. `None` ignores a role.
        prior: The prior on the standardised effects. By default `SpikeSlab()`.
        prior_weights: The column of `stats` that holds the variants' prior weights, such as PolyFun's `SNPVAR`.
        chains: As in `fit`, like `threads`, `precision`, `draws`, `max_time`, `seed` and `progress`.

    Returns:
        The posterior, which also has `outliers`, `statistics` and `dropped`.

    Raises:
        InputError: The statistics, the correlations or an argument cannot be used.

    Warns:
        ConvergenceWarning: The run ended with something unsettled.
    """
    options = Options(
        mismatch=mismatch,
        prior=SpikeSlab() if prior is None else prior,
        chains=chains,
        threads=threads,
        precision=precision,
        draws=draws,
        max_time=max_time,
        seed=seed,
        progress=progress,
    )
    inputs = dict(zip(SummaryStatistics.inputs, (stats, ld, n, panel, region, columns, prior_weights), strict=True))
    return _public(fit_inputs(read(SummaryStatistics, inputs, options), inputs, options))


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote."""
    return _public(storage.load(path))


def _public(result: Result) -> Fit:
    """The same result as a `Fit`, with whatever it has computed already."""
    public = Fit(result.design, result.options, result.observation, result.posterior)
    vars(public).update(vars(result))
    return public
