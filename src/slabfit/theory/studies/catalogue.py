"""The five studies: which fits each reads, and its tables."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slabfit.theory.studies.grid import MAIN, NULL, WEAK, WIDE
from slabfit.theory.studies.summaries import Row, mean, slope, tabulate

CELL, SIZE = ["model", "priors"], ["n", "p"]
LOSSES = ("l1", "l2", "prediction", "nuisance", "distance")
Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Experiment:
    """One study. Its first table, which has its name, is plotted: `curves` against `across`."""

    arms: tuple[str, ...]
    tables: Callable[[pd.DataFrame], Tables]
    across: str
    curves: dict[str, str]
    """From a column of the table to its label in the plot."""
    log: bool = False


def _means(*names: str) -> Callable[[pd.DataFrame], Row]:
    return lambda fits: {name: mean(fits[name]) for name in names}


def rates(fits: pd.DataFrame) -> pd.DataFrame:
    """Each fit's bound on each loss, with the constants and the compatibility numbers at 1, and the sizes in them.

    Jeong and Ghosal's (9) and Theorem 2 are in s*, the larger of the true size and the nuisance's. So are Lee, Chae and
    Lin's Theorem 2 and its corollaries, where it is called s_n. The coefficients' rates have the true size only under
    (11), which the models' theorems give if there is an effect and the scenario is `optimal`.
    """
    s_star = np.maximum(fits["s"], fits["nuisance_size"])
    optimal = (fits["optimal"] > 0) & (fits["s"] > 0)
    s = s_star.mask(optimal, fits["s"])
    log_p = np.log(fits["p"])
    whole = np.sqrt(s_star * log_p / fits["subjects"])
    source = np.where(optimal, "JG (11)", np.where(fits["model"] == "unknown-density", "LCL Corollary 2", "JG (9)"))
    bounds = {
        "l1": s * np.sqrt(log_p) / fits["column_norm"],
        "l2": np.sqrt(s * log_p) / fits["column_norm"],
        "prediction": np.sqrt(s * log_p / fits["rows"]),
    }
    bounds |= {"nuisance": whole * np.sqrt(fits["nuisance_factor"]), "distance": whole}
    return pd.DataFrame({"theta_rate": source, "s_star": s_star, **bounds})


def _over_rates(fits: pd.DataFrame) -> Row:
    bounds = rates(fits)
    used: Row = {name: bounds[name].iloc[0] for name in ("theta_rate", "s_star")}
    return used | {f"{name}/rate": mean(fits[name] / bounds[name]) for name in LOSSES}


def _slopes(fits: pd.DataFrame) -> Row:
    """Over the fits that find every true effect. The oracle's error shares the luck of each data set."""
    found = fits[fits["all_found"] > 0.5]
    slopes: Row = {name: slope(found["n"], found[name]) for name in LOSSES}
    return slopes | {"l2/oracle": slope(found["n"], found["l2"] / found["oracle_l2"]), "detected": len(found)}


def _contraction(fits: pd.DataFrame) -> Tables:
    main = fits[fits["arm"] == MAIN]
    labelled = fits.assign(dimension=fits["dimension"].astype("Int64"))
    return {
        "contraction": tabulate(main, [*CELL, *SIZE], _means(*LOSSES)),
        "contraction-rates": tabulate(labelled, ["arm", *CELL, *SIZE, "dimension"], _over_rates),
        "contraction-slopes": tabulate(main, CELL, _slopes),
    }


def _dimension(fits: pd.DataFrame) -> Tables:
    main, null = (fits[fits["arm"] == arm] for arm in (MAIN, NULL))
    return {
        "dimension": tabulate(main, [*CELL, *SIZE], _means("size", "supersets")),
        "dimension-no-effect": tabulate(null, [*CELL, *SIZE], _means("size", "supersets")),
    }


def _true_model(fits: pd.DataFrame) -> Row:
    chance = fits["true_model"]
    return {"true_model": mean(chance), "median": chance.median(), "all_found": mean(fits["all_found"])}


def _selection(fits: pd.DataFrame) -> Tables:
    multiple = fits["smallest"] / np.sqrt(fits["s"] * np.log(fits["p"]) / fits["n"])
    fits = fits.assign(multiple=multiple.round(2))
    crossing = fits[fits["n"] == fits["n"].min()].sort_values("multiple", kind="stable")
    return {
        "selection": tabulate(crossing, [*CELL, *SIZE, "multiple"], _true_model),
        "selection-by-n": tabulate(fits[fits["arm"] == MAIN], [*CELL, *SIZE], _true_model),
    }


def _shape(fits: pd.DataFrame) -> Tables:
    return {"shape": tabulate(fits, [*CELL, *SIZE], _means("from_mixture", "from_normal"))}


def _intervals(fits: pd.DataFrame) -> Row:
    """The error of a coverage is at least that of as many independent intervals that cover 0.95."""
    least = np.sqrt(0.95 * 0.05 / fits["s"].sum())
    names = ("coverage", "oracle_coverage")
    shares = {name: (fits[name].mean(), float(np.fmax(fits[name].sem(), least))) for name in names}
    return shares | {"width": mean(fits["width"])}


def _coverage(fits: pd.DataFrame) -> Tables:
    return {
        "coverage": tabulate(fits, [*CELL, *SIZE], _intervals),
        "coverage-pooled": tabulate(fits, ["priors", *SIZE], _intervals),
    }


STUDIES = {
    "contraction": Experiment(
        (MAIN, NULL, WIDE),
        _contraction,
        "n",
        {"l2": "l2 error", "nuisance": "nuisance's error", "distance": "Rényi or Hellinger distance"},
        log=True,
    ),
    "dimension": Experiment((MAIN, NULL), _dimension, "n", {"supersets": "mass on strict supersets"}),
    "selection": Experiment((MAIN, WEAK), _selection, "multiple", {"true_model": "probability of the true model"}),
    "shape": Experiment(
        (MAIN,),
        _shape,
        "n",
        {"from_mixture": "from the mixture", "from_normal": "from the single normal"},
        log=True,
    ),
    "coverage": Experiment((MAIN,), _coverage, "n", {"coverage": "coverage", "width": "width over the oracle's"}),
}


def tables(name: str, fits: pd.DataFrame) -> Tables:
    """A study's tables, from the fits of any arms."""
    study = STUDIES[name]
    return study.tables(fits[fits["arm"].isin(study.arms)])
