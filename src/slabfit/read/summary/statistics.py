"""A table of summary statistics in any program's format, read in parts, in one layout."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, ndtri_exp

from slabfit.arrays import Flags, Floats
from slabfit.exceptions import InputError
from slabfit.read.cells import as_text, require_numbers
from slabfit.read.formats import as_parts
from slabfit.read.genotypes.variants import Region, chromosome_key, variant_table
from slabfit.read.summary.columns import SPELLINGS, TEXTS, Roles, checked_columns, recognise
from slabfit.read.table import Table

ADDITIVE = ("ADD", "ADD-CONDTL")
"""The values of `TEST` that mark a variant's own effect. Other rows are those of covariates and interactions."""
_SITE = re.compile(r"(?i)^(?:chr)?([0-9]{1,2}|XY?|Y|MT?)[:_]([0-9]{1,10})(?:[:_].*)?$")


@dataclass(frozen=True)
class Excerpt:
    """Rows that `statistics_parts` gave, which it gives again as they are."""

    table: pd.DataFrame


def statistics_parts(stats: Any, columns: Any = None, region: Any = None) -> Iterator[pd.DataFrame]:
    """Read summary statistics some rows at a time, so that no file is ever held whole.

    Args:
        stats: A path, a frame, or a Series or an array of z-scores.
        columns: By role, the names of columns that are not recognised.
        region: Keep only the rows there, if the table gives positions.

    Yields:
        Tables of variants, by ID or else by None, with the further columns `z`, `se`, `n`, `frequency` (of the effect
        allele), `maf` and `weight`. What the file does not give is empty. Further columns of IDs and positions, as of
        another genome build, follow as `variant:NAME` and `position:NAME`.
    """
    if isinstance(stats, Excerpt):
        yield stats.table
        return
    given, region = checked_columns(columns), None if region is None else Region.parse(region)
    expected = [*(name for name in given.values() if name), *SPELLINGS["z"], *SPELLINGS["se"], *SPELLINGS["p"]]
    labels = [name for role in TEXTS for name in (*SPELLINGS[role], given.get(role)) if name]
    screen = None if region is None else lambda header: _screen(recognise(header, given), region)
    for table in as_parts(_as_columns(stats), "the statistics", expected, labels, screen):
        part = _Part(table, recognise(table.header, given)).standardised()
        yield part if region is None or not _is_placed(part) else part[within(part, region)]


def alternatives(variants: pd.DataFrame, role: str) -> list[str]:
    """The further columns for `"variant"` or `"position"`."""
    return [name for name in variants.columns if name.startswith(f"{role}:")]


def within(variants: pd.DataFrame, region: Region) -> Flags:
    """Which of them lie in the region by any of their positions."""
    builds = ["position", *alternatives(variants, "position")]
    return np.any([region.holds(variants.assign(position=variants[name])) for name in builds], axis=0)


def _is_placed(variants: pd.DataFrame) -> bool:
    return bool((variants["chromosome"].notna() & variants["position"].notna()).any())


def _as_columns(stats: Any) -> Any:
    if isinstance(stats, pd.Series):
        return stats.to_frame("z")
    if isinstance(stats, np.ndarray | Sequence) and not isinstance(stats, str | os.PathLike):
        try:
            z = np.atleast_1d(np.squeeze(np.asarray(stats, dtype=float)))
        except (TypeError, ValueError):
            z = np.empty((0, 0))
        if z.ndim != 1:
            raise InputError("stats must be a table, a file's path, or one z-score for each variant.")
        return {"z": z}
    return stats


def _screen(roles: Roles, region: Region) -> Callable[[list[str]], bool] | None:
    """A quick test of a line's cells that passes whatever could lie in the region. It spares parsing the rest."""
    if not roles.keys() >= {"chromosome", "position"}:
        return None
    (column,), places, (start, end) = roles["chromosome"], roles["position"], region.ends
    wanted, known = chromosome_key(region.chromosome), {}

    def passes(cells: list[str]) -> bool:
        if (name := cells[column]) not in known:
            known[name] = chromosome_key(name.removesuffix(".0")) == wanted
        return known[name] and any(not cells[at].isdecimal() or start <= int(cells[at]) <= end for at in places)

    return passes


@dataclass(frozen=True)
class _Part:
    """Some rows as the file has them."""

    table: Table
    roles: Mapping[str, list[int]]

    def standardised(self) -> pd.DataFrame:
        """The rows of additive tests, in the layout of `statistics_parts`."""
        header, ids = self.table.header, self._ids()
        chromosome, position = self._sites(ids)
        variants = variant_table(ids, chromosome, position, *self._alleles())
        z, se = self._z()
        cases, controls = self._positive("cases"), self._positive("controls")
        effective = 4 / (1 / cases + 1 / controls)
        numbers = {"z": z, "se": se, "n": np.where(np.isnan(effective), self._positive("n"), effective)}
        numbers |= {role: self._share(role) for role in ("frequency", "maf")} | {"weight": self._numbers("weight")}
        others: dict[str, Any] = {
            f"variant:{header.names[at]}": self._text(at) for at in self.roles.get("variant", [])[1:]
        }
        for at in self.roles.get("position", [])[1:]:
            others[f"position:{header.names[at]}"] = pd.array(self._positions(at), dtype="Int64")
        variants = variants.assign(**numbers, **others)
        if "test" not in self.roles:
            return variants
        return variants[pd.Series(self._texts("test")).fillna("ADD").str.upper().isin(ADDITIVE).to_numpy()]

    def _ids(self) -> np.ndarray:
        if "variant" in self.roles:
            return self._texts("variant")
        index = self.table.frame.index
        if self.table.indexed and index.nlevels == 1 and index.dtype.kind not in "iu":
            return as_text(pd.Series(index)).to_numpy()
        # R and pandas write an index under no name.
        if "Unnamed: 0" in self.table.header and self.table.column(0).dtype.kind not in "iuf":
            return self._text(0)
        return self._texts("variant")

    def _sites(self, ids: np.ndarray) -> tuple[np.ndarray, Floats]:
        if "position" in self.roles:
            # pandas writes 1.0 once a column has had an empty cell.
            names = pd.Series(self._texts("chromosome"), dtype=object).str.removesuffix(".0")
            return names.to_numpy(object), self._positions(self.roles["position"][0])
        # Meta-analyses often have only names such as 1:1026830:A:G.
        sites = pd.Series(ids, dtype=object).fillna("").str.extract(_SITE)
        return sites[0].to_numpy(object), sites[1].to_numpy(float, na_value=np.nan)

    def _positions(self, place: int) -> Floats:
        values = self._column(place)
        if (wrong := np.flatnonzero(~np.isnan(values) & ~((np.abs(values) < 2**53) & (values == values.round())))).size:
            raise InputError(
                f"Column {self.table.header.names[place]!r} should hold positions in base pairs, but "
                f'{self.table.row(wrong[0])} has {values[wrong[0]]:g}. Correct it, or use columns={{"position": None}}.'
            )
        return values

    def _alleles(self) -> tuple[np.ndarray, np.ndarray]:
        effect, other = self._texts("effect_allele"), self._texts("other_allele")
        if (place := self.table.header.find("ALT")) is not None:
            # PLINK 2 tests the rarer allele, which may be REF.
            other = np.where(effect == other, self._text(place), other)
        return tuple(pd.Series(own, dtype=object).str.upper().to_numpy(object) for own in (effect, other))

    def _z(self) -> tuple[Floats, Floats]:
        """Each row's z-score, from the most exact of what it has, and its effect's standard error."""
        beta, se, z = self._numbers("beta"), self._positive("se"), self._numbers("z")
        ratio = np.isnan(beta)
        beta = np.where(ratio, np.log(self._positive("odds_ratio")), beta)
        logs = np.log(self._positive("upper") / self._positive("lower"))
        width = np.where(ratio, logs, self._numbers("upper") - self._numbers("lower")) / (2 * ndtri(0.975))
        # A z column that is never negative has lost its signs, which the effects still have.
        z = np.where(np.isfinite(beta) & (beta != 0), np.copysign(z, beta), z) if not (z < 0).any() else z
        z = np.where(np.isfinite(z), z, beta / se)
        lacking = np.isnan(z) & np.isfinite(beta)
        z[lacking] = -ndtri_exp(self._log_p(lacking) - np.log(2)) * np.sign(beta[lacking])
        z = np.where(np.isfinite(z), z, beta / np.where(width > 0, width, np.nan))
        z[~np.isfinite(z)] = np.nan
        implied = np.abs(beta / np.where(z == 0, np.nan, z))
        return z, np.where(np.isfinite(se), se, np.where(implied > 0, implied, np.nan))

    def _log_p(self, rows: Flags) -> Floats:
        logs = -np.log(10) * np.abs(self._numbers("log10p")[rows]) if rows.any() else np.zeros(0)
        if "p" in self.roles and np.isnan(logs).any():
            p = self._numbers("p")[rows]
            if ((p < 0) | (p > 1)).any():
                name = self.table.header.names[self.roles["p"][0]]
                raise InputError(
                    f'Column {name!r} has p-values outside 0 to 1. For logarithms, give columns={{"log10p": {name!r}, '
                    '"p": None}.'
                )
            own = np.log(np.where(p > 0, p, np.nan))
            own[p == 0] = [Decimal(cell.replace(",", ".")).ln() for cell in self._texts("p")[rows][p == 0]]
            logs = np.where(np.isnan(logs), own, logs)
        return logs

    def _column(self, place: int) -> Floats:
        return require_numbers(self.table.column(place), self.table).to_numpy(float, copy=True, na_value=np.nan)

    def _numbers(self, role: str) -> Floats:
        return self._column(self.roles[role][0]) if role in self.roles else np.full(len(self.table), np.nan)

    def _positive(self, role: str) -> Floats:
        values = self._numbers(role)
        return np.where((values > 0) & (values < np.inf), values, np.nan)

    def _share(self, role: str) -> Floats:
        values = self._positive(role)
        return np.where(values < 1, values, np.nan)

    def _text(self, place: int) -> np.ndarray:
        return as_text(self.table.column(place)).to_numpy()

    def _texts(self, role: str) -> np.ndarray:
        return self._text(self.roles[role][0]) if role in self.roles else np.full(len(self.table), None)
