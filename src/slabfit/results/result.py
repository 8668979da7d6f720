"""The core of a fit: all that needs no page, file or refit."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import InputError
from slabfit.data.design.problem import Problem
from slabfit.models.checks.verdict import CheckRecord, check_table, with_cautions
from slabfit.models.draws.labels import SPARE_INTERCEPT, by_response, require_choice, require_count, require_share
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.observations.protocol import Fitted, NewRows, Observation
from slabfit.models.options import Options
from slabfit.models.prior_weights import prior_weights
from slabfit.results import coefficients, credible, selection, shapes, twins
from slabfit.results.affected import clear_effects
from slabfit.results.contrast import contrast
from slabfit.results.curves import curve_table
from slabfit.results.positions import with_spans
from slabfit.results.signals import MOST_UNASKED, Signals, find_signals
from slabfit.results.tuning import TuningReport


class Result(Fitted):
    """Every number that follows from a posterior. It answers for selection, and asks its observation for the rest."""

    def __init__(self, design: Problem, options: Options, observation: Observation, posterior: Posterior) -> None:
        if posterior.named_names[:1] == ("Intercept",) and "Intercept" in design.candidates:
            posterior = replace(posterior, named_names=(SPARE_INTERCEPT, *posterior.named_names[1:]))
        super().__init__(design, options, observation, posterior)
        self.inputs: dict[str, Any] = {}

    @cached_property
    def _by_class(self) -> "Result | None":
        posterior = None if len(self.design.responses) > 1 else self.observation.class_posterior(self.posterior)
        if posterior is None:
            return None
        design = copy.copy(self.design)
        design.responses = self.observation.classes
        options = replace(self.options, prior=replace(self.options.prior, shared=True))
        view = Result(design, options, self.observation, posterior)
        view.row_summaries = self.row_summaries
        view.description = self.description
        view.default_sets = self.default_sets
        firsts = len(design.candidates) * np.arange(len(design.responses))
        view.twin_classes = (firsts[:, None] + self.twin_classes).ravel()
        return view

    @property
    def effects(self) -> "Result":
        """The fit whose responses the coefficients are by.

        That is this one, unless each class has its own. The classes are then responses that share their candidates.
        """
        return self._by_class or self

    def _naming_classes(self, frame: pd.DataFrame, axis: Literal["index", "columns"]) -> pd.DataFrame:
        names = ["class" if name == "response" and self._by_class else name for name in getattr(frame, axis).names]
        return frame.rename_axis(names, axis=axis)

    def __repr__(self) -> str:
        return f"<Fit {self.design.formula!r}: {self.description.extent}, {self._verdict}>"

    @property
    def _verdict(self) -> str:
        verdict = "converged" if self.converged else "not converged"
        if failed := [name for name, passed, *_ in self.check_records if not passed]:
            verdict += f", fails the checks of {', '.join(failed)}"
        return verdict

    @property
    def seed(self) -> int:
        """The seed, whether given or drawn."""
        return self.posterior.seed

    @property
    def converged(self) -> bool:
        """Whether the run reached the precision that was asked for."""
        return not self.posterior.unsettled

    @property
    def unsettled(self) -> tuple[str, ...]:
        """What has not converged, a sentence each."""
        return self.posterior.unsettled

    @property
    def tuning(self) -> TuningReport:
        """`moves`, each kind's proposals and acceptance, and `settings`, what warm-up chose."""
        return TuningReport.of(self.posterior)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, imputed or assumed, a sentence each."""
        return self.design.notes + self.posterior.notes

    @property
    def family(self) -> str:
        """The likelihood's name."""
        return self.observation.name

    @property
    def errors(self) -> list[ErrorModel]:
        """The error models in use, whether given or chosen."""
        return list(self.posterior.errors)

    def checks(self) -> pd.DataFrame:
        """Whether the model suits the data, by check: `passed`, `finding` and `remedy`, the text to type.

        The checks are `tails`, `variance`, `curvature`, `groups`, `serial`, `influence`, `range`, `dispersion`,
        `odds` and `hazards`, each where it applies. One fails only on a fault that is beyond chance and large enough to
        matter.
        """
        return check_table(self.check_records)

    @cached_property
    def pip(self) -> pd.Series:
        """Each candidate's posterior inclusion probability, which is its unit's. Identical columns get equal ones."""
        return pd.Series(self._listed(self._pip), self._labels, name="pip", copy=True)

    @cached_property
    def pip_mcse(self) -> pd.Series:
        """The Monte Carlo standard error of `pip`."""
        errors = twins.pooled(self.posterior.pip_mcse.ravel(), self.twin_classes)
        return pd.Series(self._listed(errors), self._labels, name="pip_mcse")

    @cached_property
    def pip_any(self) -> pd.Series:
        """The probability that a column affects any response."""
        names = pd.Index(self.design.listed_names, name="candidate")
        return pd.Series(self.column_pip_any[self.design.listed], names, name="pip_any")

    @cached_property
    def coef(self) -> pd.DataFrame:
        """The coefficients of the named terms, then of the candidates; in a multinomial fit, by (class, name).

        `pip`, `mean`, `sd`, `lower` and `upper` (95%) average over models, zeros included. `mean_in`,
        `sd_in`, `lower_in` and `upper_in` are given inclusion, and NaN for a candidate never drawn.
        The coefficients `predictive` together give what `predict` gives. They equal `mean`, except for a named term
        that candidates confound. A bend of `s(.)` has no one coefficient: its row is of its standard deviation over the
        fitted rows. With several studies, the rows are by (study, variant).
        """
        if not self.parts:
            return self.pooled_coef
        tables = {
            name: coefficients.coefficient_table(part.design, part.posterior, self._pip_of(part.design.candidates))
            for name, part in self.parts.items()
        }
        return pd.concat(tables, names=["study"])

    def _pip_of(self, names: Sequence[str]) -> Floats:
        return self.pip[list(names)].to_numpy()

    @cached_property
    def pooled_coef(self) -> pd.DataFrame:
        """`coef`; or with several studies, the same table for their mean effect, weighted by size."""
        if self._by_class:
            return self._naming_classes(self._by_class.coef, "index")
        return coefficients.coefficient_table(self.design, self.posterior, self._listed(self._pip))

    @cached_property
    def nuisance(self) -> pd.DataFrame:
        """The other parameters: `mean`, `sd`, `lower` and `upper` (95%), `ess` and `rhat`."""
        return coefficients.nuisance_table(self.posterior)

    @cached_property
    def variants(self) -> pd.DataFrame | None:
        """By candidate: `chromosome`, `position`, `effect_allele`, `other_allele` and `frequency`.

        A coefficient is for one more copy of the effect allele, and `frequency` is that allele's among the fitted
        rows. `None` unless the candidates came from a genotype file.
        """
        return self.design.variants

    @property
    def statistics(self) -> pd.DataFrame:
        """Each candidate by itself, under the fit's named terms and errors: `beta`, `se`, `z` and a two-sided `p`.

        They are NaN for a bend, and for a candidate that is constant or repeats named terms. Summary statistics also
        have the `n` that was used, and the z that is `expected` from the neighbours'.
        """
        return self.observation.statistics(self)

    @property
    def outliers(self) -> pd.Series:
        """By variant: the probability that its statistic disagrees with its neighbours', as a flipped allele's does.

        With `mismatch=False` the model has no outliers, and all are zero.
        """
        return self.observation.outliers(self)

    @property
    def dropped(self) -> pd.DataFrame:
        """By variant of the locus that has a row in the statistics but was left out: its `z`, and the `reason`.

        The strongest come first. `z` is for the statistics' effect allele, and infinite for a p-value of 0.
        """
        return self.observation.dropped(self)

    def selected(self, fdr: float | None = None) -> list[Any]:
        """The names of the selected candidates, the likeliest first.

        Args:
            fdr: Give the longest list whose expected share of false discoveries is at most this. By default,
                the candidates with a probability above one half.
        """
        return selection.selected(self.pip, fdr)

    def credible_sets(self, coverage: float = 0.95, min_purity: float = 0.5) -> pd.DataFrame:
        """Small, disjoint sets of units that stand in for one another: candidates, text columns and groups.

        Args:
            coverage: The least probability that a set has a member in the model.
            min_purity: The least absolute correlation between two members or, if they have several columns,
                between their fitted effects.

        Returns:
            A row for each set: `members` (the likeliest first), `probability` and `purity`, after `response`
            if there are several. Sets of variants also have the `chromosome`, `start` and `end` that they span.
        """
        require_share("coverage", coverage)
        require_share("min_purity", min_purity, ends=True)
        if (coverage, min_purity) == (credible.COVERAGE, credible.PURITY):
            found = self.default_sets
        else:
            found = self._find_sets(coverage, min_purity)
        sets = credible.set_table(self.design, self.posterior.units, found)
        if self.variants is None:
            return sets
        units = self.posterior.units
        names = self.design.candidates
        return with_spans(sets, [units.spelt_out(members, names) for members in sets["members"]], self.variants)

    @cached_property
    def default_sets(self) -> list[credible.FoundSet]:
        """Those of `credible_sets()`."""
        return self._find_sets(credible.COVERAGE, credible.PURITY)

    def _find_sets(self, coverage: float, min_purity: float) -> list[credible.FoundSet]:
        if self.row_summaries is not None:
            raise InputError(
                "Other sets than the default ones need the candidates' correlations, and the fit was saved without "
                "its data. Give them to update(), which fits the same again, or save with data=True (--keep-data)."
            )
        return credible.find_sets(self.design, self.posterior, self._pip, self.twin_classes, coverage, min_purity)

    @property
    def signals(self) -> pd.DataFrame:
        """Log Bayes factors for `colocalise`: a row for each candidate, and a column for each default credible set.

        The columns `set1`, `set2` and so on weigh each candidate as that set's effect against no such effect, given
        the other sets. The last, `rest`, is for one effect beside them all. It is susieR's `lbf_variable`, turned.
        """
        return self.found_signals.frame(self.design.candidates)

    @cached_property
    def found_signals(self) -> Signals:
        """Those of `signals`, with their directions."""
        if not self.design.candidates:
            raise InputError("signals needs candidates, and this fit has none.")
        if self.row_summaries is not None or not self.design.complete:
            raise InputError(
                "signals needs all the data, and this fit was saved with neither them nor its signals. Fit it again, "
                "as update() does when it is given the data, and read signals before saving."
            )
        with single_threaded_blas():
            factors = self.observation.bayes_factors(self)
            return find_signals(factors, self.posterior.theta, self.default_sets, self.options.prior.size)

    def signals_to_keep(self) -> Signals | None:
        """For a file. None if the fit has none, or if nobody has asked for them and the candidates are very many."""
        if "found_signals" not in vars(self) and len(self.design.candidates) > MOST_UNASKED:
            return None
        try:
            return self.found_signals
        except InputError:
            return None

    def affected(self) -> pd.DataFrame:
        """By selected column and response: whether the column affects it.

        Under `SpikeSlab(shared=True)` a column is in for every response or none, so it counts as affecting
        those on which its effect is clear of zero, by 95% intervals that hold for the whole table at once.
        Otherwise it affects those for which its probability is above one half.
        """
        if self._by_class:
            return self._naming_classes(self._by_class.affected(), "columns")
        responses = self.design.responses
        chance = self._pip.reshape(len(responses), -1).T
        listed = self.design.listed
        best = chance.max(axis=1)[listed]
        columns = listed[np.argsort(-best, kind="stable")[: np.count_nonzero(best > 0.5)]]
        flags = chance[columns] > 0.5
        if self.options.prior.shared and len(responses) > 1:
            leaders, which = np.unique(self.posterior.units.leaders(len(chance))[columns], return_inverse=True)
            flags = clear_effects(self.design, self.posterior, [(own, np.ones(1)) for own in leaders[:, None]])[which]
        names = pd.Index([self.design.candidates[j] for j in columns], name="candidate")
        return pd.DataFrame(flags, names, pd.Index(responses, name="response"))

    def group_pip(self, groups: Mapping[Any, Any] | None = None) -> pd.Series:
        """The probability that any of a group is in the model.

        Args:
            groups: From a name to candidates or (response, candidate) pairs. The name of a text column or of
                one of the prior's groups stands for all its candidates. By default, each of those by itself
                and, under `s(.)`, each numeric column with its bend.
        """
        return selection.group_probabilities(self.design, self.posterior, self._pip, groups)

    def models(self, top: int = 10) -> pd.DataFrame:
        """The `top` supports that were drawn most often: `members`, which are units, `size` and `probability`."""
        leads = np.tile(self.posterior.units.leads(len(self.design.candidates)), len(self.design.responses))
        labels = by_response(self.design.responses, self.unit_names)
        return selection.top_models(self.posterior.theta[:, np.flatnonzero(leads)], labels, top)

    def draws(self, names: Any) -> pd.DataFrame:
        """Draws, by (chain, draw), of the rows of `coef` and `nuisance` that `names` lists.

        With several responses or classes, a bare name gives that coefficient for each of them. With several studies it
        gives their mean effect, and (study, variant) gives one study's.
        """
        if self.parts:
            return coefficients.draws_by_study(self, names)
        return coefficients.draws_frame(self.effects.design, self.effects.posterior, names)

    def predict(
        self,
        new: Any,
        candidates: Any = None,
        level: float = 0.95,
        interval: str | None = None,
        scale: str = "response",
        covariates: Any = None,
        all_new: bool = False,
    ) -> pd.DataFrame:
        """Predict new rows, each by itself. A known group uses its effects, and a new group draws them.

        A fit to summary statistics scores genotypes: each sample's sum of effects, in their unit, less an average
        sample's if that is known. `new` is then a genotype file, which is aligned to the fit's alleles; or the copies
        of those alleles, in a frame by name or in a matrix in the order of `pip`.

        Args:
            new: A table, or the candidates' matrix or genotypes if the formula reads nothing else.
            candidates: The new rows' candidates, if they are not columns of `new`.
            level: The probability of the central interval.
            interval: `"observation"`, the default, for a new response, given the related errors: those of the group's
                fitted rows, or of the row's other responses if `new` has them. `"mean"` for the regression mean,
                without any error. The limits of a probability, a hazard or a genetic score are those of the mean.
            scale: `"response"` for the formula's response: a probability, an expected count or, for Cox, the log
                hazard relative to the average fitted row. `"link"` for the linear predictor. `"original"` undoes
                a Gaussian response's logarithm or square root: the limits directly, and the mean by Duan's smearing.
            covariates: The new rows' covariates, if they are not columns of `new`.
            all_new: The rows are of no fitted group or series, and have no fitted relative. A fit that was saved
                without its data cannot tell, so it needs this wherever that would matter.

        Returns:
            `mean`, `lower` and `upper` for each row; by (response, field) for several responses. For classes they are
            by (class, field), and are those of its probability.
        """
        require_share("level", level)
        if interval is not None:
            require_choice("interval", interval, "observation", "mean")
        require_choice("scale", scale, "response", "link", "original")
        found = self.observation.predict(self, NewRows(new, candidates, covariates, all_new), level, interval, scale)
        if scale != "response":
            return found
        return with_cautions(found, self.check_records, len(self.design.responses))

    def fitted(self) -> pd.Series | pd.DataFrame:
        """Each fitted row's regression mean, with its group's effects; a frame for several responses or classes."""
        return self._by_row(self.fitted_values, "fitted")

    def residuals(self, kind: str | None = None) -> pd.Series | pd.DataFrame:
        """What the model leaves unexplained in each fitted row.

        Args:
            kind: `"raw"`, the Gaussian family's default, for the responses less `fitted()`; for Cox, martingale
                residuals. `"whitened"` to remove the errors' posterior mean scale and correlation. In the other
                families that is `"quantile"`, their default: randomised quantile residuals, which are about
                standard normal if the model is right.
        """
        return self._by_row(self.observation.residuals(self, kind), "residual")

    def _by_row(self, values: Floats, name: str) -> pd.Series | pd.DataFrame:
        index = self.samples.rows.index
        if len(values) == 1:
            return pd.Series(values[0], index, name=name, copy=True)
        return pd.DataFrame(values.T, index, pd.Index(self.observation.classes or self.design.responses), copy=True)

    def simulate(self, draws: int = 100, seed: int | None = None) -> pd.DataFrame:
        """Replicates of the responses, a column each, with the fitted groups' effects and new errors.

        A binomial replicate counts events. Those of a Cox fit are by (`"time"` or `"event"`, replicate).

        Args:
            draws: How many replicates.
            seed: By default, the fit's.
        """
        require_count("draws", draws)
        seed = self.seed if seed is None else seed
        require_count("seed", seed, 0)
        return self.observation.replicates(self, draws, np.random.default_rng([seed, 1]))

    def contrast(self, term: str, reference: Any = None, by: Any = None) -> pd.DataFrame:
        """Differences between the levels of a named factor, averaged over the fitted rows, or of a text candidate.

        Args:
            term: The factor's column.
            reference: The level that is subtracted. By default the first.
            by: A column or several: give the differences at each of their values.

        Returns:
            `mean`, `sd`, `lower` and `upper` (95%), and `positive`, the probability that it is above zero.
        """
        found = contrast(self.effects.samples, self.effects.posterior, term, reference, by)
        return self._naming_classes(found, "columns")

    def smooth(self, z: str | None = None, at: Any = None) -> pd.DataFrame:
        """The curve `s(z)`, centred on the data: `mean`, `lower` and `upper` at each point, or on a grid.

        Under `s(.)`, `z` may be any numeric candidate. Its curve is its line and its bend, averaged over models.
        """
        return shapes.smooth(self.effects.samples, self.effects.posterior, z, at)

    def curves(self) -> pd.DataFrame:
        """For each numeric column of `s(.)`: whether it matters, and whether it bends.

        Returns:
            `pip`, the probability of its line or its bend; `line` and `bend`, that of each; and `shape`, the
            likelier of "curved" and "straight", which is empty unless `pip` is above one half.
        """
        if not self.design.curves:
            raise InputError(
                "curves() needs s(.) in the formula and a numeric candidate, which this fit does not have."
            )
        return curve_table(self.design, self.posterior, self.column_pip)

    def variance(self, at: Any = None) -> pd.DataFrame:
        """The error variance under `VarianceSpline`, at unit weight: `mean`, `lower` and `upper`."""
        return shapes.variance(self.samples, self.posterior, at)

    def error_density(self, at: Any = None) -> pd.DataFrame:
        """The density under `SymmetricMixture` or `StudentT`, at unit weight: `mean`, `lower` and `upper`."""
        return shapes.error_density(self.samples, self.posterior, at)

    def covariance(self) -> pd.DataFrame:
        """The posterior mean of the errors' covariance, at unit weight and without random effects.

        It is across the responses or the positions. Under `AR1`, `MA1` and `CompoundSymmetry` it is across
        the rows of the largest group, up to 200, and under `Kinship` across the first 200 rows. For independent
        errors it is their one variance.
        """
        return self.observation.covariance(self)

    def edges(self) -> pd.DataFrame:
        """The probability of each edge under `Graphical`."""
        return shapes.edges(self.posterior)

    def random_effects(self, g: str | None = None) -> pd.DataFrame:
        """By group of `g`: each effect's posterior mean, such as `Intercept`, and its `sd(Intercept)`."""
        return shapes.random_effects(self.effects.samples, self.effects.posterior, g)

    @cached_property
    def _labels(self) -> pd.Index:
        return by_response(self.design.responses, pd.Index(self.design.listed_names, name="candidate"))

    def _listed(self, values: Floats) -> Floats:
        """Of values for every candidate in each response, flat, those that have a row in the tables."""
        return values.reshape(self.posterior.pip.shape)[:, self.design.listed].ravel()

    @property
    def column_pip(self) -> Floats:
        """(R, p): `pip` for each of the design's candidates, of which a bend has several."""
        return self._pip.reshape(self.posterior.pip.shape)

    @cached_property
    def column_pip_any(self) -> Floats:
        """(p,): likewise, `pip_any`."""
        return selection.any_response(self.posterior.theta, self._pip, len(self.design.responses))

    @cached_property
    def unit_names(self) -> pd.Index:
        """The names of the units, in the order of their first candidates."""
        units = self.posterior.units
        names = np.array(self.design.candidates, dtype=object)
        names[units.heads] = np.array(units.names, dtype=object)
        return pd.Index(names[units.leads(len(names))], name="candidate")

    @cached_property
    def twin_classes(self) -> Ints:
        """For each entry of `column_pip`, the position of the first with an identical column and prior weight."""
        units = self.posterior.units
        weights = prior_weights(self.design, self.options.prior, units)[0]
        return twins.twin_classes(self.design.first_twins(units), weights)

    @cached_property
    def check_records(self) -> list[CheckRecord]:
        """The rows of `checks()`. A call to fit computes them at once, and a saved fit keeps them."""
        with single_threaded_blas():
            return self.observation.checks(self)

    @cached_property
    def _pip(self) -> Floats:
        return twins.pooled(self.posterior.pip.ravel(), self.twin_classes)
