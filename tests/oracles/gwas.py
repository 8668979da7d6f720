"""A simulated locus with variants of many frequencies: its association results, and a panel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from oracles.summary import write_panel

PAIRS = np.array([["A", "C"], ["G", "A"], ["T", "C"], ["T", "G"]], dtype=object)
CAUSAL = 40


@dataclass(frozen=True)
class Gwas:
    """`truth` counts `alt`, and so do the panel's `calls` and the study's correlations `r`."""

    truth: pd.DataFrame
    calls: np.ndarray
    r: np.ndarray

    @classmethod
    def simulate(cls, seed=0, strength=14.0, n=80_000, count=80):
        rng = np.random.default_rng(seed)
        latent = rng.normal(size=(count, 2, 4400))
        for j in range(1, count):
            latent[j] = 0.96 * latent[j - 1] + 0.28 * latent[j]
        minor = rng.uniform(0.08, 0.42, count)
        calls = (stats.norm.cdf(latent) < minor[:, None, None]).sum(axis=1).T
        calls = np.where(rng.random(count) < 0.35, 2 - calls, calls).astype(float)
        study, frequency = calls[400:], calls[400:].mean(axis=0) / 2
        r = np.corrcoef(study.T)
        z = strength * r[min(CAUSAL, count - 1)] + np.linalg.cholesky(r) @ rng.normal(size=count)
        se = (2 * n * frequency * (1 - frequency)) ** -0.5
        ref, alt = PAIRS[rng.integers(4, size=count)].T
        columns = {"id": [f"rs{j}" for j in range(count)], "chrom": 1, "pos": 1000 * np.arange(1, count + 1)}
        columns |= {"ref": ref, "alt": alt, "af": frequency, "beta": z * se, "se": se, "z": z}
        return cls(pd.DataFrame(columns | {"p": 2 * stats.norm.sf(np.abs(z)), "n": n}), calls[:400], r)

    def with_alleles(self, row, ref, alt):
        truth = self.truth.copy()
        truth.loc[row, ["ref", "alt"]] = ref, alt
        return Gwas(truth, self.calls, self.r)

    def panel(self, folder, rows=slice(None), counts_ref=False, ids=None):
        """A `.bed` that counts ALT, but REF where `counts_ref`."""
        t = self.truth
        turned = np.broadcast_to(counts_ref, len(t))
        fields = {"sid": t["id"] if ids is None else ids, "chromosome": ["1"] * len(t), "bp_position": t["pos"]}
        fields |= {"allele_1": t["alt"].where(~turned, t["ref"]), "allele_2": t["ref"].where(~turned, t["alt"])}
        fields = {name: np.asarray(values)[rows].tolist() for name, values in fields.items()}
        return write_panel(folder / "panel.bed", np.where(turned, 2 - self.calls, self.calls)[:, rows], **fields)

    def alt_z(self, locus):
        """A locus's z-scores for ALT, by the row of the truth."""
        found = locus.statistics
        rows = pd.Index(self.truth["pos"]).get_indexer(found["position"])
        signs = np.where(found["effect_allele"].to_numpy() == self.truth["alt"].to_numpy()[rows], 1, -1)
        return pd.Series(signs * found["z"].to_numpy(), rows).reindex(self.truth.index).to_numpy()
