"""What a panel's frequencies show of the statistics' frequencies, and so of their effect alleles."""

from enum import Enum, auto

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.design.summary.rows import LocusRows, has_alleles, with_other_allele
from slabfit.data.read.summary.alleles import Grounds
from slabfit.data.read.summary.columns import columns_argument
from slabfit.data.read.summary.frequencies import Whose

CLEAR = 0.1
"""A frequency so far from a half is on one side of it."""
CLOSE = 0.1
"""A panel of the study's ancestry has nearly all its frequencies so near the study's."""
FEW, MANY = 8, 40
"""Of the variants that are clear in both: enough with a panel that is close, and with any."""
NEARLY_ALL = 0.9
LEAST_RANGE = 0.1
"""Variants whose minor frequencies differ by less may be one haplotype, whose frequency differs between peoples."""
MOST_MINOR = 0.52
"""Of a minor allele's frequency, which may have been chosen in other samples."""


class Likeness(Enum):
    """How the listed frequencies compare with the panel's of the effect alleles."""

    UNCLEAR = auto()
    SAME = auto()
    MIRRORED = auto()
    """They are the other alleles'."""
    MINOR = auto()
    MIRRORED_OR_MINOR = auto()
    """The other allele is always the minor one."""
    MIXED = auto()
    """They are now one allele's and now the other's."""


def compare_frequencies(listed: Floats, panel: Floats) -> Likeness:
    """By variant, the listed frequency, and the panel's of the allele that is taken as the effect allele."""
    known = np.isfinite(listed + panel)
    could_be_minor = bool((listed[known] <= MOST_MINOR).all())
    clear = known & (np.abs(listed - 0.5) > CLEAR) & (np.abs(panel - 0.5) > CLEAR)
    listed = listed[clear]
    panel = panel[clear]
    if len(listed) < FEW:
        return Likeness.UNCLEAR
    opposed = (listed > 0.5) != (panel > 0.5)
    if opposed.sum() < 3 and opposed.mean() < 1 - NEARLY_ALL:
        return Likeness.SAME
    minor = np.minimum(listed, 1 - listed)
    panel_minor = np.minimum(panel, 1 - panel)
    is_close = np.mean(np.abs(minor - panel_minor) < CLOSE) >= NEARLY_ALL
    is_varied = opposed.any() and (np.ptp(minor[opposed]) > LEAST_RANGE or minor[opposed].min() < 0.2)
    if opposed.mean() >= NEARLY_ALL and is_varied and (is_close or len(listed) >= MANY):
        return Likeness.MIRRORED_OR_MINOR if could_be_minor else Likeness.MIRRORED
    if is_close and is_varied and could_be_minor:
        return Likeness.MINOR
    if opposed.mean() < 1 - NEARLY_ALL:
        return Likeness.SAME
    return Likeness.MIXED if is_close and is_varied else Likeness.UNCLEAR


def settle_frequencies(rows: LocusRows, likeness: Likeness) -> bool:
    """Correct the rows' alleles or frequencies, or refuse. Returns whether the effect alleles were borne out.

    Afterwards `listed frequency` is that of the effect allele, or empty.
    """
    column = rows.reading.frequency
    table = rows.table
    if column is None:
        return False
    says_minor = column.whose is Whose.MINOR
    if says_minor and (table["listed frequency"] > 0.5 + CLEAR).sum() < 3:
        rows.table = table.assign(**{"listed frequency": np.nan})
        return False
    if likeness is Likeness.SAME:
        return True
    if likeness is Likeness.UNCLEAR:
        if column.role != "frequency":
            rows.table = table.assign(**{"listed frequency": np.nan})
        return False
    if likeness in (Likeness.MINOR, Likeness.MIXED):
        _use_as_minor(rows, likeness)
        return False
    return _settle_mirror(rows, likeness)


def _use_as_minor(rows: LocusRows, likeness: Likeness) -> None:
    column = rows.reading.frequency
    table = rows.table
    assert column is not None
    if column.role == "frequency":
        whose = "now one allele's and now the other's" if likeness is Likeness.MIXED else "the minor alleles'"
        rows.notes.append(
            f"The frequencies in {column.name} are not the effect alleles': by the panel, they are {whose}."
        )
        table = table.assign(maf=table["maf"].fillna(table["frequency"]), frequency=np.nan)
    rows.table = table.assign(**{"listed frequency": np.nan})


def _settle_mirror(rows: LocusRows, likeness: Likeness) -> bool:
    """Either the effects count the other allele too, or only the frequencies do. The weaker claim gives way."""
    column = rows.reading.frequency
    alleles = rows.reading.alleles
    table = rows.table
    assert column is not None
    taken = alleles.description(turned=False) if has_alleles(table) else "the panel's effect allele"
    other = alleles.description(turned=True) if has_alleles(table) else "the panel's other allele"
    finding = f"By the panel, the frequencies in {column.name} are those of {other}, not of {taken}"
    is_sure = alleles.grounds is Grounds.GIVEN or (alleles.grounds is Grounds.STATED and column.whose is Whose.UNSAID)
    if likeness is Likeness.MIRRORED_OR_MINOR and (is_sure or alleles.grounds is Grounds.STATED):
        _use_as_minor(rows, likeness)
        return False
    if is_sure:
        rows.notes.append(f"{finding}. They were turned, and the effects were not.")
        rows.table = _with_turned_frequencies(table)
        return False
    is_weak = alleles.grounds not in (Grounds.STATED, Grounds.CUSTOM) and column.whose is not Whose.COLUMN
    if likeness is Likeness.MIRRORED and is_weak:
        undo = alleles.argument(turned=False) if has_alleles(table) else columns_argument(frequency=None)
        rows.notes.append(f"{finding}. So the effects are taken to count {other} too. If they do not, give {undo}.")
        if has_alleles(table):
            rows.table = with_other_allele(table)
        else:
            rows.table = _with_turned_frequencies(table).assign(z=-table["z"])
        return True
    if not has_alleles(table):
        raise InputError(
            f"{finding}, and {rows.origin} names no alleles. Add a column of the effect alleles. If the effects count "
            f"{taken}, give {columns_argument(frequency=None)}."
        )
    raise InputError(
        f"{finding}, so the effect allele of {rows.origin} is in doubt. If the effects count {other}, give "
        f"{alleles.argument(turned=True)}. If they count {taken}, give {alleles.argument(turned=False)}."
    )


def _with_turned_frequencies(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: 1 - table[name] for name in ("frequency", "listed frequency")})
