"""Models in NumPyro, and its own samplers, compiled whole so that a new seed compiles nothing."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, Predictive

WARM_UP = 1000


def robust(g: np.ndarray, y: np.ndarray) -> None:
    mu = numpyro.sample("mu", dist.Normal(0, 5).expand([4]))
    sigma = numpyro.sample("sigma", dist.HalfNormal(5))
    numpyro.sample("y", dist.StudentT(4, mu[g], sigma), obs=y)


def rats(y: np.ndarray, t: np.ndarray, rat: np.ndarray, treat: np.ndarray) -> None:
    """As in jags_rats.R, with the random effects non-centred."""
    intercept = numpyro.sample("intercept", dist.Normal(68.6, 0.3**0.5))
    slope = numpyro.sample("slope", dist.Normal(7.2, 0.7**0.5).expand([3]))
    precision = numpyro.sample("precision", dist.Gamma(1 / 2, 1.5 / 2))
    scale = np.array([[3.5, -0.06], [-0.06, 0.3]])
    root = numpyro.sample("root", dist.WishartCholesky(2, rate_matrix=scale))
    z = numpyro.sample("z", dist.Normal().expand([2, rat.max()]))
    u1 = z[1] / root[1, 1]  # u solves root' u = z, so its precision is root root'
    u0 = (z[0] - root[1, 0] * u1) / root[0, 0]
    mean = intercept + u0[rat - 1] + (slope[treat - 1] + u1[rat - 1]) * t
    numpyro.sample("y", dist.Normal(mean, precision**-0.5), obs=y)


def sampler(
    model: Callable[[], None], site: str, chains: int, draws: int, prior_draws: int = 1
) -> Callable[[int], Any]:
    """From a seed to a site's posterior and prior, as (chains, draws, elements) arrays."""

    def chain(key: jax.Array) -> jax.Array:
        mcmc = MCMC(NUTS(model), num_warmup=WARM_UP, num_samples=draws, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()[site]

    @jax.jit
    def run(seed: int) -> tuple[jax.Array, jax.Array]:
        keys = jax.random.split(jax.random.key(seed), chains + 1)
        prior = Predictive(model, num_samples=prior_draws, parallel=True)(keys[0])[site]
        return jax.lax.map(chain, keys[1:]), jnp.expand_dims(prior, 0)

    compiled = run.lower(0).compile()
    return lambda seed: jax.device_get(compiled(seed))
