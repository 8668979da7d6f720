from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import slabfit as sf

N, P = 120, 60
CAUSAL = {"g1": 5, "../x": 25, "=1+1": 45}


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """An expression study in tensorQTL's layout. Variant j is at 1,000 (j + 1), and 5 and 6 are identical."""
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(3)
    ids, calls, age = [f"s{i}" for i in range(N)], rng.binomial(2, 0.4, (N, P)), rng.normal(size=N)
    calls[:, 6] = calls[:, 5]
    fields = {"iid": ids, "sid": [f"rs{j}" for j in range(P)], "chromosome": ["1"] * P}
    fields |= {"bp_position": 1000 * np.arange(1, P + 1), "allele_1": ["A"] * P, "allele_2": ["G"] * P}
    to_bed(folder / "g.bed", calls.astype(np.int8), properties=fields)
    traits = {name: 1.5 * calls[:, j] + 2 * age + rng.normal(size=N) for name, j in CAUSAL.items()}
    traits = pd.DataFrame(traits | {"null": rng.normal(size=N), "flat": 1.0, "far": rng.normal(size=N)}, ids).round(4)
    traits = traits.rename(columns={"null": "quiet"}).rename_axis("IID")
    ends = np.array([6000, 26000, 46000, 30000, 30000, 900_000])
    bed = pd.DataFrame({"#chr": "chr1", "start": ends - 1, "end": ends, "phenotype_id": traits.columns})
    bed = bed.join(traits.T.iloc[:, ::-1], on="phenotype_id")
    bed.to_csv(folder / "e.bed.gz", sep="\t", index=False)
    covariates = pd.DataFrame({"age": age.round(4)}, traits.index)
    covariates.T.rename_axis("id").to_csv(folder / "c.txt", sep="\t")
    given = {"candidates": folder / "g.bed", "covariates": folder / "c.txt", "window": 10_000, "seed": 1, "workers": 1}

    def scan(data=folder / "e.bed.gz", formula="trait ~ .", **changes):
        return sf.scan(formula, data, **given | changes)

    command = [
        "scan",
        folder / "e.bed.gz",
        "trait ~ .",
        *(part for name in given for part in (f"--{name}", given[name])),
    ]
    parts = {"bed": bed, "traits": traits, "covariates": covariates, "calls": calls, "command": list(map(str, command))}
    return SimpleNamespace(folder=folder, scan=scan, **parts)


@pytest.fixture(scope="session")
def finished(study):
    """The uninterrupted scan, whose folder is `out` in the study's."""
    with pytest.warns(UserWarning, match="2 of 6 jobs gave no fit"):
        return study.scan(out=study.folder / "out")


@pytest.fixture
def same(finished):
    """Asserts that a scan has exactly the uninterrupted one's numbers, for the jobs that it has."""

    def check(scan):
        ours, theirs = (own.jobs.drop(columns=["seconds", "notes", "error", "q"]) for own in (scan, finished))
        pd.testing.assert_frame_equal(ours, theirs.loc[ours.index], check_exact=True, check_dtype=False)
        for name in ("pip", "credible_sets"):
            table = getattr(finished, name)
            table = table[table["job"].isin(ours.index)].sort_values("job", key=ours.index.get_indexer, kind="stable")
            pd.testing.assert_frame_equal(getattr(scan, name), table.reset_index(drop=True), check_exact=True)

    return check
