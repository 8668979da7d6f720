"""The rows of summary statistics at a locus: those that are still in, and why the others are not."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base import limits
from slabfit.base.arrays import Flags, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing
from slabfit.data.design.summary.dropped import dropped_table
from slabfit.data.design.summary.extent import Extent
from slabfit.data.read.genotypes.alignment import Alignment
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.summary.reading import Reading
from slabfit.data.read.summary.statistics import builds, id_columns, ids_in, likest_ids, open_statistics
from slabfit.data.read.summary.traits import require_one_trait

LEAST_MATCHED = 0.2
"""Where names do not confirm the matches, a smaller share of the shorter table may agree in position by chance."""
MOST_HELD = 4
"""Times the limit on variants."""
ALLELES = ["effect_allele", "other_allele"]


class LocusRows:
    """Some rows of `statistics_parts`. Once they are matched, each has its `place` among the correlations."""

    table: pd.DataFrame
    reading: Reading

    def __init__(self, stats: Any, columns: Any, region: Region | None, partner: str) -> None:
        """`partner` is what a reason calls the correlations: the panel, or the matrix."""
        self._partner = partner
        self._stats = stats
        self._columns = columns
        self.region = region
        self.origin = str(stats) if isinstance(stats, str | os.PathLike) else "the statistics"
        self.notes: list[str] = []
        self.total = 0
        self._unmatched: list[pd.DataFrame] = []
        self._dropped: list[pd.DataFrame] = []

    @property
    def places(self) -> Ints:
        return self.table["place"].to_numpy(np.int64)

    def read_in_order(self, size: int, origin: str) -> None:
        """For correlations without names. Their rows are those of the statistics: of the region, or else all."""
        self._read(self.region, None, size)
        if self.total < size and self.region is not None:
            self._read(None, None, size)
        require_one_trait(self.table, self.origin)
        if self.total != size:
            raise self._wrong_size(size, origin)
        self.table = self.table.assign(place=np.arange(size))

    def read_alone(self) -> None:
        """Where there are no correlations."""
        self._read(self.region, None, limits.SUMMARY_VARIANTS)
        require_one_trait(self.table, self.origin)
        if self.total > limits.SUMMARY_VARIANTS:
            raise InputError(
                f"{self.origin} has {self.total:,} variants, and the limit for one locus is "
                f"{limits.SUMMARY_VARIANTS:,}. Choose a locus with region=."
            )
        self.table = self.table.assign(place=np.arange(self.total))

    def read_near(self, theirs: pd.DataFrame, ids: Mapping[str, str], origin: str) -> None:
        """The rows that share a name or a position with `theirs`, under the IDs and positions that agree best."""
        names = theirs.index.append(pd.Index(list(ids.values()), dtype=object)).unique()
        extent = Extent.of(theirs)
        self._read(self.region, _near(names, theirs), MOST_HELD * limits.SUMMARY_VARIANTS, extent)
        id_column = likest_ids(self.table, names)
        sites = theirs["position"].dropna()
        build = max(builds(self.table), key=lambda key: self.table[key].isin(sites).sum())
        self.table = _with_identity(self.table, id_column, build)
        self._unmatched = [_with_identity(part, id_column, build) for part in self._unmatched]
        if len(self.table) and _is_anonymous(self.table):
            if self.total != len(theirs):
                raise self._wrong_size(len(theirs), origin)
            self.table = self.table.set_axis(theirs.index)
        _require_same_build(self.table, theirs, self.origin, origin)

    def place(self, found: Alignment, theirs: pd.DataFrame, ids: Mapping[str, str], origin: str) -> None:
        """Keep the rows that were `found` among `theirs`, once each and in that order."""
        ours = self.table
        their_names = theirs.index.to_numpy(object)[found.places]
        their_ids = np.array([ids.get(name) or name for name in their_names], dtype=object)
        own_names = ours.index.to_numpy(object)
        named = (found.places >= 0) & ((own_names == their_names) | (own_names == their_ids))
        is_there = (found.places >= 0) | found.doubtful
        matched = int(np.count_nonzero(is_there))
        if not matched or (2 * named.sum() < matched < LEAST_MATCHED * min(self.total, len(theirs))):
            raise InputError(
                f"Of the {counted(self.total, 'variant')} of {self.origin}, {matched:,} are in {origin} by ID or by "
                "position, with the same alleles. Check that both cover the region, on the same genome build."
            )
        require_one_trait(ours[is_there], self.origin)
        self._drop_unmatched(found, is_there, Extent.of(theirs) or Extent.of(ours[is_there]))
        ways = {name: getattr(found, name) for name in ("swapped", "flipped", "settled")}
        self.table = ours.assign(place=found.places, named=named, **ways)[is_there]
        self.leave_out(found.doubtful[is_there], "of A/T or C/G, whose strand is in doubt", "strand in doubt")
        if absent := self.total - matched:
            self.notes.append(f"Left out {counted(absent, 'variant')} that {origin} lacks, or has with other alleles.")
        self.drop_empty()
        aligned = pd.DataFrame(
            {"place": self.places, "z": self.table["z"].mask(self.table["swapped"], -self.table["z"])}
        )
        self.leave_out(aligned.duplicated(), "listed again with the same statistic", None)
        repeated = self.table.duplicated("place", keep=False)
        self.leave_out(repeated, "listed more than once, with other statistics", "listed with several statistics")
        if unused := len(theirs) - len(self.table):
            self.notes.append(f"Left out {counted(unused, 'variant')} of {origin} with no statistic to use.")
        self.table = self.table.sort_values("place")

    def leave_out(self, flags: Any, why: str, reason: str | None) -> None:
        """Drop some rows, with a note. Without a `reason` for `dropped`, their variants are still in."""
        flags = np.asarray(flags, dtype=bool)
        if flags.any():
            names = [name for name in self.table.index[flags] if pd.notna(name)]
            which = f": {listing(names)}" if names else ""
            self.notes.append(f"Left out {counted(int(flags.sum()), 'variant')} {why}{which}.")
            if reason is not None:
                self._dropped.append(self.table[flags].assign(reason=reason))
            self.table = self.table[~flags]
        if self.table.empty:
            raise InputError(f"No variant of {self.origin} is left. {' '.join(self.notes)}")

    def drop_empty(self) -> None:
        """And refuse too many of the others."""
        self.leave_out(self.table["overflow"].notna(), "with only a p-value of 0", "p-value of 0")
        self.leave_out(self.table["z"].isna(), "with no usable statistic", "no usable statistic")
        if len(self.table) > limits.SUMMARY_VARIANTS:
            raise _too_many(f"{len(self.table):,}")

    def dropped(self, fitted: pd.DataFrame) -> pd.DataFrame:
        """By variant of the locus that is not among the `fitted`: its `z`, and the `reason`."""
        return dropped_table(self._dropped, fitted)

    def _read(
        self,
        region: Region | None,
        near: Callable[[pd.DataFrame], Flags] | None,
        most: int,
        extent: Extent | None = None,
    ) -> None:
        """Keep the rows that pass `near`, and count them all. Past `most`, only count."""
        self.reading, parts = open_statistics(self._stats, self._columns, region)
        kept = []
        held = 0
        self.total = 0
        for part in parts:
            self.total += len(part)
            if held > most:
                continue
            if near is None or _is_anonymous(part):
                kept.append(part)
            else:
                is_near = near(part)
                kept.append(part[is_near])
                self._set_aside(part[~is_near], extent, most)
            held += len(kept[-1])
            if held > most and near is not None:
                require_one_trait(pd.concat(kept), self.origin)
                raise _too_many(f"More than {most:,}")
        if not self.total:
            where = f" in the region {self.region}. Check the genome build" if self.region else " of an additive test"
            raise InputError(f"There is no variant of {self.origin}{where}.")
        self.table = pd.concat(kept)

    def _set_aside(self, part: pd.DataFrame, extent: Extent | None, most: int) -> None:
        """Hold unmatched rows that may be at the locus. Of very many, only the strongest."""
        if extent and self.region is None:
            part = part[extent.may_hold(part, builds(part))]
        self._unmatched.append(part)
        if sum(map(len, self._unmatched)) > most:
            rows = pd.concat(self._unmatched)
            strength = rows["z"].fillna(rows["overflow"]).abs().fillna(0).to_numpy()
            self._unmatched = [rows.iloc[np.sort(np.argpartition(-strength, most // 2)[: most // 2])]]

    def _drop_unmatched(self, found: Alignment, is_there: Flags, extent: Extent | None) -> None:
        """Those at the locus. Without a position they count only if the table has little else."""
        absent = f"not in {self._partner}"
        unlike = f"other alleles in {self._partner}"
        near = self.table.assign(reason=np.where(found.unlike, unlike, absent))[~is_there]
        rows = pd.concat([near, *(part.assign(reason=absent) for part in self._unmatched)])
        placed = (rows["chromosome"].notna() & rows["position"].notna()).to_numpy()
        is_one_locus = self.region is None and is_there.sum() >= LEAST_MATCHED * self.total
        if self.region is not None:
            inside = self.region.holds(rows)
        else:
            inside = extent.may_hold(rows, ["position"]) if extent else np.full(len(rows), is_one_locus)
        self._dropped.append(rows[np.where(placed, inside, is_one_locus | (rows["reason"] == unlike))])
        self._unmatched = []

    def _wrong_size(self, size: int, origin: str) -> InputError:
        return InputError(
            f"There are {self.total:,} variants in {self.origin} and {size:,} in {origin}, and no names to match them "
            "by. Give the same variants in the same order, or name them on both sides."
        )


def with_other_allele(table: pd.DataFrame) -> pd.DataFrame:
    """With the names of the effect allele and the other exchanged, and the numbers as they are."""
    return table.assign(effect_allele=table["other_allele"].array, other_allele=table["effect_allele"].array)


def without_alleles(table: pd.DataFrame) -> pd.DataFrame:
    """So that it is matched by name or position alone."""
    return table.assign(**dict.fromkeys(ALLELES))


def has_alleles(table: pd.DataFrame) -> bool:
    """Whether any is known."""
    return bool(table[ALLELES].notna().any(axis=None))


def _is_anonymous(variants: pd.DataFrame) -> bool:
    return bool(variants.index.isna().all() and variants["position"].isna().all())


def _with_identity(variants: pd.DataFrame, id_column: str | None, build: str) -> pd.DataFrame:
    return variants.assign(position=variants[build].array).set_axis(ids_in(variants, id_column))


def _near(names: pd.Index, theirs: pd.DataFrame) -> Callable[[pd.DataFrame], Flags]:
    """A test that passes the rows that have one of the names, or the position of one of `theirs`."""
    sites = pd.Index(theirs["position"].dropna().unique().to_numpy(np.int64))

    def near(part: pd.DataFrame) -> Flags:
        found = [names.get_indexer(ids_in(part, key)) for key in id_columns(part)]
        for key in builds(part):
            found.append(sites.get_indexer(pd.Index(part[key].to_numpy(np.int64, na_value=0))))
        return np.max(found, axis=0) >= 0

    return near


def _require_same_build(ours: pd.DataFrame, theirs: pd.DataFrame, origin: str, other: str) -> None:
    places = theirs.index.get_indexer(ours.index)
    here = ours["position"].to_numpy(np.int64, na_value=0)
    there = np.where(places >= 0, theirs["position"].to_numpy(np.int64, na_value=0)[places], 0)
    known = (here > 0) & (there > 0)
    moved = np.flatnonzero(known & (here != there))
    if 2 * len(moved) > known.sum():
        j = moved[0]
        raise InputError(
            f"{origin} and {other} seem to be on different genome builds: {ours.index[j]} is at {here[j]:,} in one and "
            f"{there[j]:,} in the other, and {len(moved):,} of {known.sum():,} variants differ so. Lift one over, or "
            'match by ID alone with columns={"position": None}.'
        )


def _too_many(count: str) -> InputError:
    return InputError(
        f"{count} variants have both a statistic and correlations, and the limit for one locus is "
        f"{limits.SUMMARY_VARIANTS:,}. Choose a locus with region=."
    )
