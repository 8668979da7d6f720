"""Tables and candidates as plain values and arrays, for saving without pickle."""

from dataclasses import replace

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.base.memory import require_memory
from slabfit.base.record import Record
from slabfit.data.design.candidates import Candidates
from slabfit.data.design.imputation import Imputer, Regressions
from slabfit.data.design.layout import Layout
from slabfit.data.design.learned import Learned
from slabfit.data.design.rows import Filled
from slabfit.data.design.summaries import ColumnSummaries
from slabfit.data.read.genotypes.ploidy import ploidies
from slabfit.data.read.genotypes.variants import FIELDS, variant_table
from slabfit.data.read.stack import Dense, Stack, batches


def column_state(column: pd.Series | pd.Index) -> Record:
    """A column of any type. Values that JSON cannot hold become text."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = np.array(pd.Categorical(column).codes)
        categories = column_state(dtype.categories)
        return Record("column.categories", codes=codes, categories=categories, ordered=bool(dtype.ordered))
    if isinstance(dtype, np.dtype) and dtype.kind in "Mm":
        return Record("column.times", ticks=column.to_numpy().view(np.int64), dtype=dtype.name)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return Record("column.numbers", numbers=column.to_numpy())
    codes, distinct = pd.factorize(column)
    values = [v if isinstance(v, int | float) else str(v) for v in distinct.tolist()]
    return Record("column.text", codes=codes, values=values)


def restore_column(state: Record) -> pd.Series:
    """The inverse of `column_state`."""
    if "categories" in state:
        categories = pd.Index(restore_column(state["categories"]).tolist())
        return pd.Series(pd.Categorical.from_codes(state["codes"], categories, ordered=state["ordered"]))
    if "ticks" in state:
        return pd.Series(state["ticks"].astype(np.dtype(state["dtype"])))
    if "numbers" in state:
        return pd.Series(state["numbers"])
    return pd.Series(np.array([*state["values"], None], dtype=object)[state["codes"]], dtype=object)


def frame_state(frame: pd.DataFrame, index: pd.Index) -> Record:
    """Columns, and their rows' labels."""
    levels = [
        Record("index_level", name=None if name is None else str(name), labels=column_state(index.get_level_values(j)))
        for j, name in enumerate(index.names)
    ]
    return Record("frame", table=[[name, column_state(frame[name])] for name in frame], index=levels)


def restore_frame(state: Record) -> tuple[pd.DataFrame, pd.Index]:
    """The inverse of `frame_state`."""
    levels = [pd.Index(restore_column(level["labels"]).infer_objects(), name=level["name"]) for level in state["index"]]
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    return pd.DataFrame({name: restore_column(column) for name, column in state["table"]}), index


def variants_state(variants: pd.DataFrame) -> Record:
    """A table of variants, without their names. An unknown position is 0."""
    plain = variants.assign(position=variants["position"].to_numpy(np.int64, na_value=0))
    ploidy = ploidies(variants) if "ploidy" in variants else None
    return Record("variants", **{field: column_state(plain[field]) for field in FIELDS}, ploidy=ploidy)


def restore_variants(state: Record, names: list[str]) -> pd.DataFrame:
    """The inverse of `variants_state`."""
    variants = variant_table(names, *(restore_column(state[field]) for field in FIELDS))
    return variants if state["ploidy"] is None else variants.assign(ploidy=state["ploidy"])


def candidates_state(candidates: Candidates, keep: Ints) -> Record:
    """The description of every column, and the values and regressions of those in `keep`."""
    layout = candidates.layout
    imputer = candidates.imputer
    regressions = imputer and Record("regressions", **vars(imputer.regressions(keep)))
    imputation = imputer and Record("imputation", mean=imputer.mean, sd=imputer.sd, regressions=regressions)
    return Record(
        "candidates",
        columns=list(layout.columns),
        levels=[[column, levels] for column, levels in layout.levels.items()],
        width=layout.width,
        flagged=list(layout.flagged),
        variants=None if layout.variants is None else variants_state(layout.variants),
        mean=candidates.mean,
        sd=candidates.matrix.sd,
        keep=keep,
        values=_values(candidates.matrix, keep),
        imputation=imputation,
    )


def restore_candidates(state: Record, n: int) -> Candidates:
    """The inverse of `candidates_state`, for `n` rows."""
    variants = state["variants"] and restore_variants(state["variants"], state["columns"])
    layout = Layout(list(state["columns"]), dict(state["levels"]), state["width"], variants, tuple(state["flagged"]))
    stack = Stack((n, len(layout.names)), ((Dense(state["values"].T), state["keep"]),))
    saved = state["imputation"]
    imputer = saved and Imputer(saved["mean"], saved["sd"], Regressions(**saved["regressions"]), None)
    return Candidates(layout, Filled(stack, None, state["sd"]), state["mean"], imputer)


def summaries_state(summaries: ColumnSummaries) -> Record:
    """With what the formula has learned."""
    learned = summaries.learned
    strata = None if learned.strata is None else frame_state(pd.DataFrame(), learned.strata)
    own = Record(
        "learned",
        transforms=learned.transforms,
        levels={code: column_state(pd.Series(levels)) for code, levels in learned.levels.items()},
        multipliers=learned.multipliers,
        strata=strata,
        weighted_mean=learned.weighted_mean,
    )
    return Record("column_summaries", **vars(summaries) | {"learned": own})


def restore_summaries(state: Record) -> ColumnSummaries:
    """The inverse of `summaries_state`."""
    own = state["learned"]
    strata = None if own["strata"] is None else pd.MultiIndex.from_frame(restore_frame(own["strata"])[1].to_frame())
    levels = {code: pd.Index(restore_column(column)) for code, column in own["levels"].items()}
    learned = Learned(own["transforms"], levels, own["multipliers"], strata, own["weighted_mean"], final=True)
    return replace(ColumnSummaries(**state), learned=learned)


def _values(matrix: Filled, keep: Ints) -> np.ndarray:
    """(len(keep), n), as int8 where that loses nothing, as for genotypes."""
    values = np.empty((len(keep), matrix.shape[0]), dtype=np.int8)
    for places in batches(np.arange(len(keep) if matrix.shape[0] else 0), matrix.shape[0]):
        cells = matrix.take(keep[places])
        if values.dtype == np.int8 and not np.array_equal(cells, np.clip(cells, -128, 127).round()):
            require_memory(8 * values.size, "saving the candidates")
            values = values.astype(np.float64)
        values[places] = cells
    return values
