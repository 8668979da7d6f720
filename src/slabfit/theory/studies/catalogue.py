"""The five studies: which fits each reads, and its tables."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slabfit.theory.studies.grid import MAIN, NULL, WEAK, WIDE
from slabfit.theory.studies.summaries import Row, mean, slope, tabulate

CELL = ["model", "priors"]
LOSSES = ("l1", "l2", "prediction", "nuisance", "distance")
Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Study:
    """One study. Its first table, which has its name, is plotted: `curves` against `across`."""

    arms: tuple[str, ...]
    tables: Callable[[pd.DataFrame], Tables]
    across: str
    curves: dict[str, str]
    """From a column of the table to its label in the plot."""
    log: bool = False


def _means(*names: str) -> Callable[[pd.DataFrame], Row]:
    return lambda fits: {name: mean(fits[name]) for name in names}


def _over_rates(fits: pd.DataFrame) -> Row:
    """Each loss over its rate in Jeong and Ghosal's (9), with s at least 1 and the other constants at 1."""
    s = np.maximum(fits["s"], 1)
    root = np.sqrt(s * np.log(fits["p"]))
    rates = {
        "l1": np.sqrt(s) * root / fits["column_norm"],
        "l2": root / fits["column_norm"],
        "prediction": root / np.sqrt(fits["rows"]),
        "nuisance": root / np.sqrt(fits["subjects"]),
        "distance": root / np.sqrt(fits["subjects"]),
    }
    return {f"{name}/rate": mean(fits[name] / rate) for name, rate in rates.items()}


def _slopes(fits: pd.DataFrame) -> Row:
    """Over the fits that find every true effect. The oracle's error shares the luck of each data set."""
    found = fits[fits["all_found"] > 0.5]
    slopes: Row = {name: slope(found["n"], found[name]) for name in LOSSES}
    return slopes | {"l2/oracle": slope(found["n"], found["l2"] / found["oracle_l2"]), "detected": len(found)}


def _contraction(fits: pd.DataFrame) -> Tables:
    main = fits[fits["arm"] == MAIN]
    labelled = fits.assign(dimension=fits["dimension"].astype("Int64"))
    return {
        "contraction": tabulate(main, [*CELL, "n"], _means(*LOSSES)),
        "contraction-rates": tabulate(labelled, ["arm", *CELL, "n", "dimension"], _over_rates),
        "contraction-slopes": tabulate(main, CELL, _slopes),
    }


def _dimension(fits: pd.DataFrame) -> Tables:
    main, null = (fits[fits["arm"] == arm] for arm in (MAIN, NULL))
    return {
        "dimension": tabulate(main, [*CELL, "n"], _means("size", "supersets")),
        "dimension-no-effect": tabulate(null, [*CELL, "n"], _means("size", "supersets")),
    }


def _true_model(fits: pd.DataFrame) -> Row:
    chance = fits["true_model"]
    return {"true_model": mean(chance), "median": chance.median(), "all_found": mean(fits["all_found"])}


def _selection(fits: pd.DataFrame) -> Tables:
    multiple = fits["smallest"] / np.sqrt(fits["s"] * np.log(fits["p"]) / fits["n"])
    fits = fits.assign(multiple=multiple.round(2))
    crossing = fits[fits["n"] == fits["n"].min()].sort_values("multiple", kind="stable")
    return {
        "selection": tabulate(crossing, [*CELL, "n", "multiple"], _true_model),
        "selection-by-n": tabulate(fits[fits["arm"] == MAIN], [*CELL, "n"], _true_model),
    }


def _shape(fits: pd.DataFrame) -> Tables:
    return {"shape": tabulate(fits, [*CELL, "n"], _means("from_mixture", "from_normal"))}


def _intervals(fits: pd.DataFrame) -> Row:
    """The error of a coverage is that of as many independent intervals that cover 0.95."""
    error = float(np.sqrt(0.95 * 0.05 / fits["s"].sum()))
    shares = {name: (fits[name].mean(), error) for name in ("coverage", "oracle_coverage")}
    return shares | {"width": mean(fits["width"])}


def _coverage(fits: pd.DataFrame) -> Tables:
    return {
        "coverage": tabulate(fits, [*CELL, "n"], _intervals),
        "coverage-pooled": tabulate(fits, ["priors", "n"], _intervals),
    }


STUDIES = {
    "contraction": Study(
        (MAIN, NULL, WIDE),
        _contraction,
        "n",
        {"l2": "l2 error", "nuisance": "nuisance's error", "distance": "Rényi or Hellinger distance"},
        log=True,
    ),
    "dimension": Study((MAIN, NULL), _dimension, "n", {"supersets": "mass on strict supersets"}),
    "selection": Study((MAIN, WEAK), _selection, "multiple", {"true_model": "probability of the true model"}),
    "shape": Study(
        (MAIN,),
        _shape,
        "n",
        {"from_mixture": "from the mixture", "from_normal": "from the single normal"},
        log=True,
    ),
    "coverage": Study((MAIN,), _coverage, "n", {"coverage": "coverage", "width": "width over the oracle's"}),
}


def tables(name: str, fits: pd.DataFrame) -> Tables:
    """A study's tables, from the fits of any arms."""
    study = STUDIES[name]
    return study.tables(fits[fits["arm"].isin(study.arms)])
