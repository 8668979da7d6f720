"""One simulated data set, one fit, and everything that the five studies want to know of it."""

import math
import warnings
import zlib

import numpy as np

from slabfit.api import Fit
from slabfit.api import fit as fit_formula
from slabfit.base.arrays import Floats
from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import ConvergenceWarning
from slabfit.sampler.setting import spaced
from slabfit.theory.approximation import Limits
from slabfit.theory.regression import fitted_model
from slabfit.theory.scenarios import SCENARIOS, UnknownDensity
from slabfit.theory.simulation import Simulation, simulate
from slabfit.theory.studies.grid import LEAST_DRAWS, MAIN, Replicate

NUISANCE_DRAWS, POINTS, ORACLE_DRAWS = 16, 256, 1000
Z_95 = 1.959963984540054

Measures = dict[str, float]


def measure(job: Replicate) -> Measures:
    """Run one job. Errors are posterior means of a distance from the truth. Both priors see the same data."""
    entropy = (job.seed, zlib.crc32(f"{job.model} {job.arm}".encode()), job.n, job.replicate)
    data_seed, fit_seed, own_seed = np.random.SeedSequence(entropy).generate_state(3).tolist()
    subjects = round(job.n / SCENARIOS[job.model].width)
    rng = np.random.default_rng(own_seed)
    with single_threaded_blas(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        sim = simulate(
            *(job.model, subjects, job.p, job.s, data_seed),
            priors=job.priors,
            smallest=job.smallest,
            dimension=job.dimension,
            smoothness=job.smoothness,
        )
        sampling = {"chains": job.chains, "draws": job.draws, "seed": fit_seed, "max_time": job.max_time}
        fit = fit_formula(sim.formula, sim.data, **sim.options, **sampling, threads=1, progress=False)
        found = _convergence(fit) | _support(fit, sim) | _errors(fit, sim) | {"subjects": subjects}
        found |= {"nuisance_size": sim.scenario.nuisance_size(job.p), "optimal": sim.scenario.optimal()}
        found["nuisance_factor"] = sim.scenario.nuisance_factor()
        if job.arm == MAIN:
            found |= _shape(fit, sim, rng) | _coverage(fit, sim, rng)
    return {name: float(value) for name, value in found.items()}


def _convergence(fit: Fit) -> Measures:
    posterior = fit.posterior
    return {
        "converged": fit.converged,
        "rhat": max((value for value in posterior.rhat.values() if not math.isnan(value)), default=1.0),
        "pip_mcse": posterior.pip_mcse.max(),
    }


def _support(fit: Fit, sim: Simulation) -> Measures:
    theta = fit.posterior.theta
    true = np.flatnonzero(sim.truth)
    size = np.diff(theta.indptr)
    all_in = np.diff(theta[:, true].indptr) == len(true)
    return {
        "size": size.mean(),
        "supersets": np.mean(all_in & (size > len(true))),
        "true_model": np.mean(all_in & (size == len(true))),
        "all_found": all_in.mean(),
    }


def _errors(fit: Fit, sim: Simulation) -> Measures:
    """The losses of each paper's Theorem 2, and of the results on recovery that follow it."""
    theta = fit.posterior.theta
    truth = sim.truth.to_numpy()
    used = np.union1d(theta.indices, np.flatnonzero(truth)).astype(np.int64)
    gaps = theta[:, used].toarray() - truth[used]
    columns = fit.samples.rows.candidates.take(used)
    shifts = gaps @ columns
    distances = _hellinger if isinstance(sim.scenario, UnknownDensity) else _renyi
    pairs = [distances(fit, sim, int(draw), shifts[draw]) for draw in spaced(len(gaps), NUISANCE_DRAWS)]
    nuisance, joint = np.mean(pairs, axis=0)
    return {
        "l1": np.abs(gaps).sum(axis=1).mean(),
        "l2": np.linalg.norm(gaps, axis=1).mean(),
        "prediction": np.sqrt(np.mean(shifts**2, axis=1)).mean(),
        "nuisance": nuisance,
        "distance": joint,
        "rows": shifts.shape[1],
        "column_norm": math.sqrt(shifts.shape[1] * np.max(fit.samples.sd**2 + fit.samples.mean**2)),
    }


def _renyi(fit: Fit, sim: Simulation, draw: int, shift: Floats) -> tuple[float, float]:
    """d_n between the nuisances, and the root of the laws' average Renyi divergence of order 1/2."""
    scenario = sim.scenario
    mean, covariance = scenario.moments(fit.posterior, fit.samples.rows, draw)
    gap = (mean - scenario.truth.mean) * scenario.observed
    drawn = scenario.padded(covariance)
    true = scenario.padded(scenario.truth.covariance)
    nuisance = math.sqrt((np.sum(gap**2) + np.sum((drawn - true) ** 2)) / len(gap))
    gap[scenario.is_row] += shift
    log_dets = [np.linalg.slogdet(matrix).logabsdet for matrix in ((drawn + true) / 2, drawn, true)]
    squares = np.sum(gap * np.linalg.solve((drawn + true) / 2, gap[..., None])[..., 0], axis=1)
    return nuisance, math.sqrt(np.mean(squares / 8 + log_dets[0] / 2 - (log_dets[1] + log_dets[2]) / 4))


def _hellinger(fit: Fit, sim: Simulation, draw: int, shift: Floats) -> tuple[float, float]:
    """The Hellinger distance between the densities, and the mean one between the rows' laws."""
    law = fit.posterior.noise.law.density
    scenario = sim.scenario
    one = np.array([draw])
    assert law is not None and isinstance(scenario, UnknownDensity)
    grid, step = np.linspace(-12, 12, 1201, retstep=True)
    drawn = np.exp(law.log_pdf(grid, one)[0] / 2)
    true = np.sqrt(scenario.density(grid))
    squares = np.maximum(2 - 2 * step * np.correlate(drawn, true, "same"), 0.0)
    shift = shift + fit.posterior.terms[0].mean(fit.samples.rows, one)[0, 0]
    # The squared distance is nearly linear in the squared shift, so that is what to interpolate in.
    half = len(grid) // 2
    return math.sqrt(squares[half]), math.sqrt(np.interp(shift**2, grid[half:] ** 2, squares[half:]).mean())


def _shape(fit: Fit, sim: Simulation, rng: np.random.Generator) -> Measures:
    if fit.posterior.theta.shape[0] < LEAST_DRAWS:
        return {"from_mixture": math.nan, "from_normal": math.nan}
    with fitted_model(fit, "A study") as model:
        limits = Limits(model, POINTS, rng)
        mixture = limits.mixture()
        normal = limits.single(sim.truth.index[sim.truth != 0])
    return {"from_mixture": mixture.total_variation, "from_normal": normal.total_variation}


def _coverage(fit: Fit, sim: Simulation, rng: np.random.Generator) -> Measures:
    """The true effects' 95% intervals, beside those of an oracle that knows the support and the nuisance."""
    truth = sim.truth[sim.truth != 0]
    scenario = sim.scenario
    columns = np.zeros((*scenario.is_row.shape, len(truth)))
    columns[scenario.is_row] = sim.data[truth.index].to_numpy()
    weighted = np.linalg.solve(scenario.padded(scenario.truth.covariance), columns)
    covariance = np.linalg.inv(np.einsum("ims,imt->st", columns, weighted))
    miss = covariance @ np.einsum("ims,im->s", columns, scenario.score())
    half_width = Z_95 * np.sqrt(covariance.diagonal())
    gaps = miss + rng.standard_normal((ORACLE_DRAWS, len(truth))) @ np.linalg.cholesky(covariance).T
    coef = fit.coef.loc[truth.index]
    return {
        "coverage": truth.between(coef["lower"], coef["upper"]).mean(),
        "width": np.mean((coef["upper"] - coef["lower"]) / (2 * half_width)),
        "oracle_coverage": np.mean(np.abs(miss) <= half_width),
        "oracle_l2": np.linalg.norm(gaps, axis=1).mean(),
    }
