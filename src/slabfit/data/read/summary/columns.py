"""Which column of a table of summary statistics is which, as far as its name tells."""

import re
from collections.abc import Mapping
from typing import Any

from slabfit.base.exceptions import InputError
from slabfit.data.read.table import Header, fold

_SPELLINGS = {
    "variant": "hm_rsid rsid rs_id rsids snp id markerid markername marker rs snpid snp_id variant variant_id "
    "rs_number name id19 id38",
    "chromosome": "hm_chrom chromosome chrom chr",
    "position": "hm_pos base_pair_location position pos bp ps pos19 pos38 pos_b37 pos_b38",
    "effect_allele": "hm_effect_allele effect_allele ea a1 allele1 tested_allele alt",
    "other_allele": "hm_other_allele other_allele non_effect_allele nea oa omitted a2 a0 allele0 allele2 ref",
    "z": "z zscore z_score z-score z_stat t_stat z_or_t_stat t_or_f_stat",
    "beta": "hm_beta beta effect b bhat log_odds logor slope effect_size",
    "odds_ratio": "hm_odds_ratio odds_ratio or hazard_ratio",
    "se": "standard_error se stderr log(or)_se shat sebeta slope_se std_err",
    "lower": "hm_ci_lower ci_lower l95",
    "upper": "hm_ci_upper ci_upper u95",
    "p": "p_value p pval pvalue p-value p.value p_bolt_lmm p_bolt_lmm_inf p_wald",
    "log10p": "log10p neg_log_10_p_value log10_p neg_log10_p mlogp",
    "n": "n_eff neff n obs_ct nmiss n_total totalsamplesize sample_size samplesize n_complete_samples",
    "cases": "n_case n_cases ncase ncases nca cases case_ct num_cases",
    "controls": "n_ctrl n_control n_controls ncontrol ncontrols nco controls ctrl_ct num_controls",
    "frequency": "hm_effect_allele_frequency effect_allele_frequency eaf a1freq a1_freq af1 freq1 af_allele2 af_alt af",
    "maf": "maf freq frq",
    "test": "test",
    "flip": "flip",
}
SPELLINGS = {role: names.split() for role, names in _SPELLINGS.items()}
"""By role, the names that programs give its column, the most trusted first."""
TEXTS = ("variant", "chromosome", "effect_allele", "other_allele", "test", "p")
"""Kept as written. A p-value can be too small for a float."""
EFFECTS = ("beta", "odds_ratio")
ROLES = (*SPELLINGS, "trait", "weight")

Roles = dict[str, list[str]]
"""The names of each role's columns. Only IDs and positions may have several, as for two genome builds."""


def checked_columns(columns: Any) -> dict[str, str | None]:
    """The user's `columns`: from a role to a column's name, or to None for a column that is to be ignored."""
    if not isinstance(columns, Mapping | None):
        raise InputError(f'columns must be a dict, such as {{"z": "STAT", "variant": "MARKER"}}, not {columns!r}.')
    if unknown := [role for role in columns or {} if role not in ROLES]:
        raise InputError(f"columns has no role {unknown[0]!r}. The roles are: {', '.join(ROLES)}.")
    return {role: None if name is None else str(name) for role, name in (columns or {}).items()}


def columns_argument(**roles: str | None) -> str:
    """The argument `columns`, as a message advises it."""
    pairs = (f'"{role}": None' if name is None else f'"{role}": "{name}"' for role, name in roles.items())
    return f"columns={{{', '.join(pairs)}}}"


def words(name: str) -> list[str]:
    """The words and numbers of a name: `allele`, `1` and `freq` of `Allele1Freq`."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)]


def recognise(header: Header, given: Mapping[str, str | None]) -> Roles:
    """The columns that the user names, and the others by their spelling."""
    chosen = {role: header.place(name) for role, name in given.items() if name is not None}
    # A column of IDs may hold the alleles too.
    taken = {place for role, place in chosen.items() if not role.endswith("_allele")}
    spellings = SPELLINGS | _exceptions(set(map(fold, header.names)))
    found = {}
    for role, names in spellings.items():
        barred = taken if role == "variant" else chosen.values()
        places = [place for place in header.places(names) if place not in barred]
        found[role] = places if role in ("variant", "position") else places[:1]
    if chosen.keys() & EFFECTS:
        # A table may hold several analyses, and the user has said which is meant.
        found |= {"z": [], "beta": [], "odds_ratio": []}
    if "z" in chosen:
        found |= {"p": [], "log10p": []}
    found = {role: places for role, places in found.items() if places and role not in given}
    found |= {role: [place] for role, place in chosen.items()}
    return {role: [header.names[place] for place in places] for role, places in found.items()}


def spare_columns(header: Header, roles: Roles) -> list[str]:
    """Those that have no role, and no name that is known."""
    used = {name for names in roles.values() for name in names}
    known = {name for names in SPELLINGS.values() for name in names}
    return [name for name in header.names if name not in used and fold(name) not in known]


def _exceptions(names: set[str]) -> dict[str, list[str]]:
    """Where a program means something else by a common name."""
    if "hm_effect_allele" in names:
        # The older GWAS Catalog: only the harmonised columns count the harmonised allele.
        harmonised = {role: own[:1] for role, own in SPELLINGS.items() if own[0].startswith("hm_")}
        return harmonised | {"z": []}
    if names & {"af_allele2", "ac_allele2", "p.value.na"}:  # SAIGE
        return {"effect_allele": ["allele2"], "other_allele": ["allele1"]}
    if names >= {"markername", "zscore", "weight"}:  # METAL, weighting by sample size
        return {"n": ["n", "weight"]}
    if "genpos" in names and names.isdisjoint(SPELLINGS["position"]):  # regenie. BOLT-LMM's is in morgans.
        return {"position": ["genpos"]}
    return {}
