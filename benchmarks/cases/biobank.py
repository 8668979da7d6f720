"""A large `.bed`, beside PLINK 2.

50,000 unrelated samples at 200,000 independent variants on 20 chromosomes, with no missing call; `--share` cuts the
variants. Ten effects explain 0.5% of the variance each. Times are the processor's, on one thread, from the files to
the result. Memory is the process's peak, less the pages of the file. The default keeps 100 eigenvectors of K.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import slabfit as sf
from benchmarks.fitting import resident
from benchmarks.mice import cpu_fit
from benchmarks.peers.commands import cpu_seconds
from benchmarks.rows import NO_TARGET, Row, at_most, figure
from benchmarks.settings import Settings
from slabfit.data.read.genotypes.bed import MAGIC
from slabfit.data.read.packed import pack

PEERS = ("PLINK 2",)
EFFECTS, SHARE, POOL = 10, 0.005, 2**22


def simulate(bed: Path, n: int, p: int) -> set[str]:
    """Write the set and `g.pheno`. Returns the causal variants. A variant is a random stretch of a pool of calls."""
    rng, width = np.random.default_rng(0), n // 4
    pools = [pack(rng.binomial(2, frequency, POOL).astype(np.float32)) for frequency in np.linspace(0.05, 0.5, 10)]
    with bed.open("wb") as file:
        file.write(MAGIC)
        for pool, first, second in zip(
            rng.integers(10, size=p), *rng.integers(POOL // 4 - width, size=(2, p)), strict=True
        ):
            file.write(pools[pool][first : first + width] & 0x0F | pools[pool][second : second + width] & 0xF0)
    bed.with_suffix(".bim").write_text("".join(f"{1 + 20 * j // p} v{j} 0 {j + 1} A G\n" for j in range(p)))
    bed.with_suffix(".fam").write_text("".join(f"0 s{i} 0 0 0 -9\n" for i in range(n)))
    causal = sf.genotypes(bed).choose(np.sort(rng.choice(p, EFFECTS, replace=False))).to_frame()
    y = (causal / causal.std()).sum(axis=1) * SHARE**0.5 + rng.normal(size=n) * (1 - EFFECTS * SHARE) ** 0.5
    pd.DataFrame({"#FID": 0, "IID": y.index, "y": y}).to_csv(bed.with_suffix(".pheno"), sep="\t", index=False)
    return set(causal.columns)


def measure(settings: Settings, bed: Path, normal: bool) -> tuple[float, float, bool, list[str]]:
    """Seconds, GB, whether it converged, and what it selected."""
    errors = sf.Normal() if normal else None
    fit, seconds = cpu_fit(settings, "y ~ .", bed.with_suffix(".pheno"), candidates=bed, errors=errors)
    return seconds, resident("VmHWM") - bed.stat().st_size / 1e9, fit.converged, fit.selected()


def run(settings: Settings) -> list[Row]:
    n, p = (400, 1000) if settings.quick else (50_000, round(200_000 * settings.share))
    with tempfile.TemporaryDirectory() as folder:
        causal, results = simulate(bed := Path(folder, "g.bed"), n, p), {}
        against = cpu_seconds("PLINK 2", "--bfile g --pheno g.pheno --glm allow-no-covars --threads 1", bed.parent)
        for name in ("Normal()", "Default"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results[name] = pool.submit(measure, settings, bed, name != "Default").result()
    blank = dict.fromkeys(("Effects found", "Ratio to the row above"))
    rows = [{"Program": "plink2 --glm", "Variants": p, "CPU (s)": against} | blank | NO_TARGET]
    for (name, (seconds, _, converged, selected)), limit in zip(results.items(), (10, 3), strict=True):
        cells = dict(zip(blank, (len(causal & set(selected)), ratio := seconds / rows[-1]["CPU (s)"]), strict=True))
        rows.append({"Program": name, "Variants": p, "CPU (s)": seconds} | cells | at_most(ratio, limit, converged))
    return rows + [figure(f"Memory beyond the file, {name} (GB)", found[1], high=2) for name, found in results.items()]
