"""The non-centred horseshoe under NumPyro's NUTS, a chain on each core. A request is a seed."""

import os

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import split_gelman_rubin
from numpyro.infer import MCMC, NUTS
from protocol import load_data, serve, timed

DRAWS = 500

x, y = load_data("numpyro", "jax")
chains = int(os.environ["OMP_NUM_THREADS"])
numpyro.set_host_device_count(chains)


def model(x: jax.Array) -> None:
    local = numpyro.sample("local", dist.HalfCauchy(jnp.ones(x.shape[1])))
    overall = numpyro.sample("overall", dist.HalfCauchy(1.0))
    unscaled = numpyro.sample("unscaled", dist.Normal(0.0, jnp.ones(x.shape[1])))
    beta = numpyro.deterministic("beta", overall * local * unscaled)
    precision = numpyro.sample("precision", dist.Gamma(3.0, 1.0))
    numpyro.sample("y", dist.Normal(x @ beta, precision**-0.5), obs=y)


def chain(key: jax.Array, x: jax.Array) -> jax.Array:
    mcmc = MCMC(NUTS(model), num_warmup=DRAWS, num_samples=DRAWS, progress_bar=False)
    mcmc.run(key, x)
    return mcmc.get_samples()["beta"]


def keys(seed: int) -> jax.Array:
    return jax.random.split(jax.random.PRNGKey(seed), chains)


compiled = jax.pmap(chain, in_axes=(0, None)).lower(keys(0), x).compile()


def respond(seed: int) -> dict:
    with timed() as spent:
        beta = jax.device_get(compiled(keys(seed), x))
    return spent | {"rhat": split_gelman_rubin(beta).max()}


serve(respond)
