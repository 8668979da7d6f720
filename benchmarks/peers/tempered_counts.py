"""millipede for counts. A request is the iterations, a fifth of them warm-up, a seed, and 1 for binomial or else 0."""

import numpy as np
import torch
from millipede import CountLikelihoodSampler
from protocol import load_data, serve, timed

x, y = load_data("millipede-regression", "torch")
n, p = x.shape


def respond(iterations: int, seed: int, binomial: int) -> dict:
    own = {"TC": torch.ones(n, dtype=torch.float64)} if binomial else {"psi0": torch.zeros(n, dtype=torch.float64)}
    sampler = CountLikelihoodSampler(
        torch.from_numpy(np.ascontiguousarray(x)),
        torch.from_numpy(y.copy()),
        S=10.0,
        subset_size=p // 20,
        verbose_constructor=False,
        **own,
    )
    warm_up = iterations // 5
    total, weight = torch.zeros(p, dtype=torch.float64), 0.0
    with timed() as spent, torch.inference_mode():
        for kept, sample in sampler.mcmc_chain(T_burnin=warm_up, T=iterations - warm_up, seed=seed):
            if kept:
                total += sample.weight * sample.pip
                weight += sample.weight
    return spent | {"pip": (total / weight).numpy()}


serve(respond)
