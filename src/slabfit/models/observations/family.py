"""What the observations of rows share: a formula, a table, and a law for each sample's response."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing
from slabfit.data.design.design import Design, build_design
from slabfit.data.design.rows import Rows, pick_rows
from slabfit.models.association import FIELDS
from slabfit.models.confounding.working import Working
from slabfit.models.draws.labels import SPARE_INTERCEPT, by_response
from slabfit.models.draws.moments import needed_candidates, regression_mean
from slabfit.models.draws.posterior import Posterior
from slabfit.models.kinship.default import with_relatives
from slabfit.models.kinship.model import kinship_of
from slabfit.models.observations.assembly import Assembly
from slabfit.models.observations.combinations import allows_background
from slabfit.models.observations.description import candidate_count
from slabfit.models.observations.protocol import Fitted, NewRows, Observation, RowSummaries, Target
from slabfit.models.observations.small_effects import CHOSEN, shows_small_effects
from slabfit.models.options import Options
from slabfit.models.prior_weights import prior_weights
from slabfit.models.signals.factors import BayesFactors, LaplaceFactors, rate_law
from slabfit.models.signals.rows import row_products

READING = ("weights", "missing", "match")
"""The options that decide how the data are read."""


@dataclass(frozen=True)
class Family(Observation):
    """An observation of each sample's response."""

    reads = Design
    inputs = ("formula", "data", "candidates", "covariates")
    arguments = tuple(field.name for field in fields(Options) if field.name != "mismatch")
    plots = ("residuals", "qq", "acf", "smooth")

    has_level: ClassVar[bool] = True
    """Whether the likelihood changes with the intercept."""
    shows_intercept: ClassVar[bool] = True
    """Whether that is a row of `coef`."""

    @classmethod
    def read(cls, inputs: dict[str, Any], options: Options, named: type[Observation] | None) -> Design:
        with single_threaded_blas():
            return build_design(
                **inputs,
                match=options.match,
                missing=options.missing,
                weights=options.weights,
                uses=options.columns,
                by=tuple(model.groups for model in options.errors if model.groups),
                cases=None if named is None else named.has_cases,
                classes=_are_classes(options, named),
                threads=options.cores,
            )

    def design_serves(self, fit: Fitted, options: Options) -> bool:
        design = fit.samples
        if any(getattr(options, name) != getattr(fit.options, name) for name in READING):
            return False
        if not set(options.columns) <= set(design.template.columns):
            return False
        if design.identities is None and _changes_kinship(fit, options):
            return False
        design.require_complete()
        return True

    def inputs_again(self, fit: Fitted, inputs: dict[str, Any]) -> dict[str, Any]:
        needed = {"data", "candidates"}
        ending = "."
        if fit.samples.covariates:
            needed.add("covariates")
            ending = ", and covariates= too."
        if not needed <= set(inputs):
            raise InputError(
                "This change needs the data read again, and a loaded fit does not have the original table. "
                f"Give update() both data= and candidates= (None for the table's other columns){ending}"
            )
        return {"formula": fit.design.formula} | inputs

    def prepared(self, design: Design, options: Options) -> Design:
        return with_relatives(design, options)

    def assembly(self, design: Design, options: Options, pool: Executor, late: Callable[[], bool]) -> Assembly:
        """Its model, with a background only if the prior insists on one."""
        raise NotImplementedError

    def target(self, design: Design, options: Options, pool: Executor, late: Callable[[], bool]) -> Target:
        if not allows_background(type(self), design, options):
            options = replace(options, prior=replace(options.prior, background=False))
        model = self.assembly(design, options, pool, late)
        if options.prior.background is None and shows_small_effects(model, pool, late):
            insisting = replace(options, prior=replace(options.prior, background=True))
            model = self.assembly(design, insisting, pool, late)
            model.notes.append(CHOSEN)
        return model

    def samples(self, fit: Fitted) -> Design:
        return cast(Design, fit.design)

    def new_rows(self, fit: Fitted, new: NewRows, observed: bool) -> Rows:
        """Encode them. `observed` says that their errors are predicted too."""
        design = fit.samples
        unrelated = new.all_new or not design.has_rows
        needed = needed_candidates(fit.posterior)
        rows = design.encode(new.table, new.candidates, covariates=new.covariates, needed=needed, unrelated=unrelated)
        if new.all_new:
            # The errors' groups are found by their labels, which must not meet the fitted ones.
            labels = [model.groups for model in fit.posterior.errors if model.groups in rows.table]
            return replace(rows, table=rows.table.drop(columns=labels))
        if unrelated and (tie := _tie(fit, rows, observed)):
            raise InputError(
                f"The prediction would use {tie}, and the fit was saved without its data. If the rows are all new, "
                "say so with all_new=True (--all-new). Otherwise fit again, and save with data=True (--keep-data)."
            )
        return rows

    def pinned(self, options: Options) -> Options:
        return replace(options, family=self.name)

    def extent(self, fit: Fitted) -> str:
        """Such as "180 rows, 40 candidates, 18 groups of patient"."""
        design = fit.samples
        parts = [counted(design.sample_count, "row")]
        if len(design.responses) > 1:
            parts.append(counted(len(design.responses), "response"))
        if design.selects:
            parts.append(candidate_count(design, fit.posterior.units))
        if design.covariates:
            parts.append(counted(len(design.covariates), "covariate"))
        for name, count in design.group_counts(_error_groups(fit)).items():
            parts.append(f"{counted(count, 'group')} of {name}")
        return ", ".join(parts)

    def family_line(self, fit: Fitted) -> dict[str, str]:
        """The first of the settings, where a weight counts identical rows."""
        modelled = self.modelled(fit.samples.rows) if fit.row_summaries is None else fit.row_summaries.modelled
        settings = {"Family": modelled or self.name}
        if fit.options.weights is not None:
            settings["Family"] += f", each row counted {fit.options.weights} times"
        return settings

    def one_unit(self, fit: Fitted) -> str:
        """What a candidate's coefficient is for."""
        return "one unit" if fit.design.variants is None else "one copy of the first allele"

    def one_more(self, fit: Fitted) -> str:
        """The same, for the report."""
        if fit.design.variants is None:
            return "one unit more of it (for a category, being in it)"
        return "one more copy of its first allele"

    def combination(self, fit: Fitted, verb: str) -> str:
        """A sentence on how the effects combine."""
        names = list(dict.fromkeys(group.name for group in fit.samples.groups))
        groups = f", with differences between the groups of {listing(names)}" if names else ""
        return f"The model takes the effects to {verb}{groups}."

    def statistics(self, fit: Fitted) -> pd.DataFrame:
        if fit.associations is None:
            raise InputError(
                "statistics needs every candidate's rows, and the fit was saved without them. "
                "fit.update(data=..., candidates=...) fits the same again from the data."
            )
        design = fit.design
        values = fit.associations[:, design.listed]
        values[:, design.unbent :] = np.nan  # A bend has no one coefficient.
        index = by_response(design.responses, pd.Index(design.listed_names, name="candidate"))
        return pd.DataFrame(values.reshape(-1, len(FIELDS)), index, pd.Index(FIELDS))

    def associations(self, fit: Fitted) -> Floats | None:
        if not fit.design.complete:
            return None
        with single_threaded_blas():
            return np.array([self.single_tests(fit, response) for response in range(len(fit.design.responses))])

    def single_tests(self, fit: Fitted, response: int) -> Floats:
        """(p, 4): each candidate's `beta`, `se`, `z` and `p` by itself."""
        raise NotImplementedError

    def facts(self, fit: Fitted) -> dict[str, Any]:
        return {"rows": fit.design.sample_count}

    def row_factors(self, fit: Fitted, working: Working, near: Floats, learns_scale: bool = False) -> BayesFactors:
        """`bayes_factors`, from the Gaussian regression that matches its likelihood. See `row_products`."""
        design = fit.samples
        posterior = fit.posterior
        if len(design.responses) > 1:
            raise InputError("signals is for one response. Fit each by itself, as scan() does.")
        if len(design.bend_columns):
            raise InputError("signals needs one effect for each candidate, and a bend has several. Write . for s(.).")
        if len(posterior.units.wide):
            name = posterior.units.name(int(posterior.units.wide[0]), design.candidates)
            raise InputError(f"signals needs one effect for each candidate, and {name} has several. Make it a term.")
        weights = prior_weights(design, fit.options.prior, posterior.units)[0][0] * (posterior.candidate_scale > 0)
        products = row_products(design, posterior, working, near, learns_scale)
        return LaplaceFactors(products, weights, rate_law(fit.options.prior, posterior))

    def kept_of_rows(self, fit: Fitted) -> Any:
        """`RowSummaries.kept`."""
        return None

    def without_samples(self, fit: Fitted) -> tuple[Design, Posterior, RowSummaries]:
        design = fit.samples
        kinship = kinship_of(fit.posterior.errors)
        ids = [kinship.by] if kinship and kinship.by else []
        return (
            design.without_samples(_most_used(fit.posterior), _error_groups(fit), ids),
            fit.posterior.without_samples(),
            RowSummaries(self.modelled(design.rows), self.kept_of_rows(fit)),
        )

    def require_consistent(self, fit: Fitted) -> None:
        design = fit.samples
        posterior = fit.posterior
        if design.has_rows:
            row = pick_rows(design.rows, np.array([0]))
            last = np.array([len(posterior.named) - 1])
            regression_mean(posterior, row, last)
            posterior.noise.variance(row, last)
        named = design.named if self.shows_intercept else design.named[1:]
        drawn = tuple("Intercept" if name == SPARE_INTERCEPT else name for name in posterior.named_names[: len(named)])
        if drawn != named:
            raise ValueError("its formula does not give the columns of its draws")


def _are_classes(options: Options, named: type[Observation] | None) -> bool | None:
    """Whether the response is of classes, as far as the user has said."""
    if options.levels is not None:
        return True
    if named is None:
        return None if all(model.any_family for model in options.errors) else False
    return None if named.reads_classes else False


def _changes_kinship(fit: Fitted, options: Options) -> bool:
    old = kinship_of(fit.posterior.errors)
    new = kinship_of(options.errors)
    return new is not None and (old is None or not new.same_matrix(old))


def _error_groups(fit: Fitted) -> list[str]:
    return [model.groups for model in fit.posterior.errors if model.groups]


def _most_used(posterior: Posterior) -> Ints:
    """The candidates that predictions read, the likeliest first."""
    needed = needed_candidates(posterior)
    return needed[np.argsort(-posterior.pip.max(axis=0)[needed], kind="stable")]


def _tie(fit: Fitted, rows: Rows, observed: bool) -> str | None:
    """What could tie some new rows to the fitted ones."""
    design = fit.samples
    for group in design.groups:
        if all(name in rows.table for name in group.by):
            return f"the effects of the fitted groups of {group.name}"
    for model in fit.posterior.errors:
        if model.role == "kinship":
            return "the fitted samples that are related to these"
        if model.groups in rows.table and (observed or design.measured):
            return f"the fitted rows of the same {model.groups}"
        if observed and model.groups is None and getattr(model, "time", None) in rows.table:
            return "the fitted rows of the series"
    return None
