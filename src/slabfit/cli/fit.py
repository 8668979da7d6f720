"""`slabfit fit`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import slabfit as sf
from slabfit.base.output import SAVED_FIT
from slabfit.cli.arguments import ERROR_MODELS, candidates_file, file_or_names, fit_options, read_candidates
from slabfit.cli.folder import COEFFICIENTS, KEEP_DATA, REPORT, check_destination, write_results
from slabfit.cli.terminal import NOT_CONVERGED, plain_warnings, say, say_json

if TYPE_CHECKING:
    from slabfit.api import Fit

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("data", type=_PATH)
@click.argument("formula")
@click.option("--out", type=_PATH, metavar="DIR", help=f"Write {COEFFICIENTS}, {REPORT} and {SAVED_FIT} here.")
@KEEP_DATA
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the summary.")
@click.option("--dry-run", is_flag=True, help="Print how the table and formula were understood, and stop.")
@click.option(
    "--candidates",
    multiple=True,
    metavar="FILE|A,B",
    help="What . stands for: a table, genotypes, .npy or .npz, or names. Repeat it for a file of each chromosome.",
)
@click.option("--region", metavar="CHR:START-END", help="Genotypes: only the variants there.")
@click.option("--maf", type=float, help="Genotypes: the least frequency of the rarer allele.")
@click.option("--variants", metavar="FILE|A,B", help="Genotypes: only these IDs.")
@click.option("--covariates", metavar="FILE|A,B", help="Named terms: a table matched by ID, or names.")
@click.option("--first", metavar="COLUMN", help="The first of a range of candidate columns.")
@click.option("--last", metavar="COLUMN", help="The last of that range.")
@click.option("--regex", metavar="PATTERN", help="Candidates are the columns whose names contain this pattern.")
@click.option("--match", metavar="COLUMN", help='The ID that matches a file of candidates, or "position".')
@click.option("--missing", type=click.Choice(["impute", "drop", "raise"]), help="For empty candidate cells.")
@click.option(
    "--family", metavar="NAME", help="gaussian, binomial, poisson, negative-binomial, cox, ordinal or multinomial."
)
@click.option("--event", metavar="VALUE", help="binomial, cox: the value of the response that is the event.")
@click.option("--censored", metavar="A,B", help="cox: the codes that are no competing cause.  [default: 0]")
@click.option("--levels", metavar="A,B,C", help="ordinal: the levels of the response, from lowest to highest.")
@click.option("--weights", metavar="COLUMN", help="Row i has variance sigma2 / weight; in other families, its count.")
@click.option("--errors", multiple=True, metavar="MODEL", help=f"{', '.join(ERROR_MODELS)}. May be repeated.")
@click.option("--time", metavar="COLUMN", help="ar1, ma1: each row's time.")
@click.option("--by", metavar="COLUMN", help="The groups within which errors are correlated; for kinship, the IDs.")
@click.option("--step", metavar="VALUE", help='ar1, ma1: the length of one lag, such as 2 or "7D".')
@click.option("--rho", metavar="PRIOR", help='A known correlation, "Uniform(0, 1)" or "BoundaryDecay(1, 1)".')
@click.option("--variance", metavar="PRIOR", help='A known variance, "Gamma(2, 2)" or "InverseGamma(1, 1)".')
@click.option("--kinship", metavar="FILE", help="kinship: its matrix, or genotypes to compute it from.")
@click.option("--rank", metavar="NUMBER", help="kinship: keep so many leading eigenvectors.")
@click.option("--position", metavar="COLUMN", help="unstructured, graphical: a row's place in its group.")
@click.option("--z", metavar="COLUMN", help="variance-spline: the column that the variance follows.")
@click.option("--df", metavar="NUMBER", help="variance-spline: its B-splines. student-t: known degrees of freedom.")
@click.option("--centre", metavar="KIND", help="student-t: what the intercept estimates, bulk or mean.")
@click.option("--kind", metavar="KIND", help="symmetric-mixture: location, location-scale or student.")
@click.option("--error-prior", metavar="PRIOR", help='The error model\'s prior, such as "InverseWishart(6, 1)".')
@click.option("--prior", metavar="PRIOR", help='On the candidates: "theory", or "SpikeSlab(...)".')
@click.option("--size", metavar="PRIOR", help='On the number of effects, such as "Geometric(5)".')
@click.option("--rate", metavar="PRIOR", help='The slab\'s rate: a number, or "Gamma(2, 0.5)".')
@click.option("--prior-weights", type=_PATH, metavar="FILE", help="A table with the columns name and weight.")
@click.option("--other-weight", metavar="NUMBER", help="The prior weight of the candidates that it does not name.")
@click.option("--groups", type=_PATH, metavar="FILE", help="A table of column and group. A group is selected whole.")
@click.option("--pairs", metavar="PRIOR", help='On the number of products in .^2, such as "Geometric(1)".')
@click.option("--curves", metavar="PRIOR", help='On the number of bends in s(.), such as "Geometric(2)".')
@click.option("--shared", is_flag=True, help="Select a column for all responses at once.")
@click.option(
    "--term-prior",
    "--term-priors",
    "term_priors",
    multiple=True,
    metavar="NAME=PRIOR",
    help='Such as "age=Gaussian(0, 2)". May be repeated.',
)
@click.option("--standardize/--no-standardize", default=True, help="Put the priors on a scale free of units.")
@click.option("--background/--no-background", default=None, help="Give every candidate a small effect too.")
@click.option("--debias/--no-debias", default=True, help="Hold fixed the candidates that predict a named term.")
@click.option("--chains", type=int, help="The number of chains.  [default: 4]")
@click.option("--threads", type=int, help="The result does not depend on it.  [default: all cores; in a scan, 1]")
@click.option("--precision", type=float, help="The largest Monte Carlo error of a probability.  [default: 0.01]")
@click.option("--draws", type=int, help="A fixed number of draws per chain, instead of --precision.")
@click.option("--max-time", type=float, metavar="SECONDS", help="Stop sampling then.  [default: 600]")
@click.option("--seed", type=int, help="The same seed gives the same numbers.")
@click.option("--progress/--no-progress", default=True, help="A bar on a terminal.")
def fit(data: Path, formula: str, out: Path | None, as_json: bool, dry_run: bool, **flags: Any) -> None:
    """Fit FORMULA to the table in the file DATA.

    \b
      slabfit fit data.csv "y ~ . - id" --out results
      slabfit fit visits.csv "y ~ . + week" --errors ar1 --time week --by patient
      slabfit fit trait.pheno "PHENO1 ~ ." --candidates chr1.vcf.gz --region 1:32000000-34000000 --out locus
      slabfit fit trial.csv "Surv(days, died) ~ . + age + strata(site)"
    """
    options = fit_options(flags)
    if out is not None:
        named = map(candidates_file, (*flags["candidates"], flags["covariates"], flags["variants"], flags["kinship"]))
        inputs = [data, *named, flags["prior_weights"], flags["groups"]]
        check_destination([out / name for name in (COEFFICIENTS, REPORT, SAVED_FIT)], inputs)
    candidates = read_candidates(flags)
    covariates = file_or_names(flags["covariates"])
    with plain_warnings():
        if dry_run:
            from slabfit.cli.dry_run import explain

            explain(formula, data, candidates, covariates, options, as_json=as_json)
            return
        finish(
            sf.fit(formula, data, candidates=candidates, covariates=covariates, **options),
            out,
            as_json=as_json,
            keep_data=flags["keep_data"],
        )


def finish(result: "Fit", out: Path | None, *, as_json: bool, keep_data: bool) -> None:
    """Write and print a fit, and exit with its verdict."""
    try:
        if out is not None:
            write_results(result, out, keep_data)
            say(f"Wrote {COEFFICIENTS}, {REPORT} and {SAVED_FIT} in {out}.", err=True)
    finally:
        # A full disk must not cost the user the result too.
        if as_json:
            say_json(_as_object(result))
        else:
            say(str(result.summary()))
    if not result.converged:
        sys.exit(NOT_CONVERGED)


def _as_object(result: "Fit") -> dict[str, Any]:
    from slabfit.results.positions import with_variants

    coef = with_variants(result.coef, result.variants)
    shown = coef[coef["pip"] >= 0.01]
    return {
        "formula": result.design.formula,
        **result.observation.facts(result),
        "converged": bool(result.converged),
        "unsettled": result.posterior.unsettled,
        "checks": result.checks().to_dict("index"),
        "family": result.family,
        "errors": [repr(model) for model in result.errors],
        "seed": result.posterior.seed,
        "selected": [_key(name) for name in result.selected()],
        "affected": {name: list(row.index[row]) for name, row in result.affected().iterrows()},
        "credible_sets": result.credible_sets().reset_index(drop=True).to_dict("records"),
        "coef": {_key(name): row for name, row in shown.to_dict("index").items()},
        "nuisance": result.nuisance.to_dict("index"),
        "notes": [*result.design.notes, *result.posterior.notes],
        "group_pip": {_key(name): value for name, value in result.group_pip().items()},
        "pip": {_key(name): value for name, value in result.pip.items()},
        "pip_mcse": {_key(name): value for name, value in result.pip_mcse.items()},
    }


def _key(name: Any) -> str:
    """A candidate's name; with several responses, `response~candidate`."""
    return "~".join(name) if isinstance(name, tuple) else str(name)
