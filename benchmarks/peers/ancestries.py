"""sushie on summary statistics, with its defaults.

Each row of x is a variant. It has the studies' correlations side by side, and then each trait's z-scores in each
study. A request is a trait's number, and the studies' sizes.
"""

import jax
import numpy as np
from protocol import load_data, serve, timed
from sushie.infer_ss import infer_sushie_ss

x, _ = load_data("sushie")
jax.config.update("jax_enable_x64", True)


def respond(trait: int, *sizes: int) -> dict:
    p = len(x)
    count = len(sizes)
    correlations = np.hsplit(x[:, : count * p], count)
    scores = list(x[:, count * (p + trait) :][:, :count].T)
    with timed() as spent:
        fit = infer_sushie_ss(correlations, np.array(sizes)[:, None], scores)
        pip = np.asarray(fit.pip_all)
    numbers = fit.cs["CSIndex"].to_numpy()
    sets = {f"set{number}": fit.cs["SNPIndex"].to_numpy()[numbers == number] for number in np.unique(numbers)}
    return spent | {"pip": pip} | sets


serve(respond)
