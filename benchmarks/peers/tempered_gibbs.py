"""millipede. A request is the iterations, a tenth of them warm-up, a seed and perhaps the slab's `tau`."""

import torch
from millipede import NormalLikelihoodSampler
from protocol import load_data, serve, timed

x, y = load_data("millipede-regression", "torch")
p = x.shape[1]
# Its documentation advises subsets of 5 to 10% for very many covariates, and a stored X'X otherwise.
wide = p >= 10_000


def respond(iterations: int, seed: int, tau: float = 0.01) -> dict:
    sampler = NormalLikelihoodSampler(
        torch.from_numpy(x),
        torch.from_numpy(y),
        S=10.0,
        tau=tau,
        include_intercept=False,
        precompute_XX=not wide,
        subset_size=p // 20 if wide else None,
        verbose_constructor=False,
    )
    warm_up = iterations // 10
    total, weight = torch.zeros(p, dtype=torch.float64), 0.0
    with timed() as spent, torch.inference_mode():
        for kept, sample in sampler.mcmc_chain(T_burnin=warm_up, T=iterations - warm_up, seed=seed):
            if kept:
                total += sample.weight * sample.pip
                weight += sample.weight
    return spent | {"pip": (total / weight).numpy()}


serve(respond)
