"""Which column of a table of summary statistics is which."""

from collections.abc import Mapping
from typing import Any

from slabfit.exceptions import InputError
from slabfit.read.table import Header, fold
from slabfit.wording import listing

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
    "n": "n_eff neff n obs_ct nmiss n_total totalsamplesize sample_size samplesize",
    "cases": "n_case n_cases ncase ncases nca cases case_ct",
    "controls": "n_ctrl n_control n_controls ncontrol ncontrols nco controls ctrl_ct",
    "frequency": "hm_effect_allele_frequency effect_allele_frequency eaf a1freq a1_freq af1 freq1 af_allele2 af_alt af",
    "maf": "maf freq frq",
    "test": "test",
}
SPELLINGS = {role: names.split() for role, names in _SPELLINGS.items()}
"""By role, the names that programs give its column, the most trusted first."""
TEXTS = ("variant", "chromosome", "effect_allele", "other_allele", "test", "p")
"""Kept as written. A p-value can be too small for a float."""
ROLES = (*SPELLINGS, "weight")

Roles = dict[str, list[int]]
"""The places of each role's columns. Only names and positions may have several, as for two genome builds."""


def checked_columns(columns: Any) -> dict[str, str | None]:
    """The user's `columns`: from a role to a column's name, or to None for a column that is to be ignored."""
    if not isinstance(columns, Mapping | None):
        raise InputError(f'columns must be a dict, such as {{"z": "STAT", "variant": "MARKER"}}, not {columns!r}.')
    if unknown := [role for role in columns or {} if role not in ROLES]:
        raise InputError(f"columns has no role {unknown[0]!r}. The roles are: {', '.join(ROLES)}.")
    return {role: None if name is None else str(name) for role, name in (columns or {}).items()}


def recognise(header: Header, given: Mapping[str, str | None]) -> Roles:
    """The columns that the user names, and the others by their spelling."""
    chosen = {role: [header.place(name)] for role, name in given.items() if name is not None}
    taken = {place for (place,) in chosen.values()}
    spellings = SPELLINGS | _exceptions(set(map(fold, header.names)))
    found = {role: [at for at in header.places(names) if at not in taken] for role, names in spellings.items()}
    if chosen.keys() & {"beta", "odds_ratio"}:
        # A table may hold several analyses, and the user has said which is meant.
        found |= {"z": [], "beta": [], "odds_ratio": []}
    if "z" in chosen:
        found |= {"p": [], "log10p": []}
    roles = {role: places[: None if role in ("variant", "position") else 1] for role, places in found.items()}
    roles = {role: places for role, places in roles.items() if places and role not in given} | chosen
    signed = roles.keys() & {"beta", "odds_ratio"}
    if not ("z" in roles or (signed and (roles.keys() & {"se", "p", "log10p"} or roles.keys() >= {"lower", "upper"}))):
        shown = listing([repr(name[:40]) for name in header.names], 12)
        raise InputError(
            f"Found no z-scores in {header.origin}, nor effects with standard errors or p-values. Its columns are "
            f'{shown}. Name them, as in columns={{"beta": "B", "se": "S"}} or columns={{"z": "STAT"}}.{header.absence}'
        )
    return roles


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
