"""The independent gamma variables behind a Dirichlet distribution, a row for each shape."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import log_ndtr

from jaxenc.batch import in_any_item
from jaxenc.sampling import variates
from jaxenc.sampling.sums import sum_of_rows

# Smaller gammas underflow or vanish in sums, and larger ones vary in too few of float32's digits.
PLAIN_SHAPES = (0.3, 1e6)
FEW_ROWS = 12  # up to here, dropping a vector with a rejected row is cheaper than retrying
MOST_ROUNDS = 6


def needs_logs(shape: Array) -> Array:
    return (shape.min() < PLAIN_SHAPES[0]) | (shape.max() > PLAIN_SHAPES[1])


def draw_gammas(key: Array, shape: Array, chains: int, in_logs: Array) -> tuple[Array, Array]:
    """(rows, chains) float32 gammas, or with `in_logs` log(gamma / shape), and the valid chains.

    Rejection does not depend on the accepted values, so a vector that holds one can be dropped.
    """
    size, column = (len(shape), chains), shape[:, None]
    raised = column + (column < 1)  # Gamma(a) is Gamma(a + 1) U^(1/a)
    boost_key, key = jax.random.split(key)

    def exponential() -> Array:
        return -jnp.log(variates.uniform(key, size))

    def by_rejection() -> Array:
        excess = _cube_root_excess(key, raised, chains)
        is_general = in_logs | in_any_item(shape.min() < 1)
        return jax.lax.cond(is_general, of_any_shape, from_one, excess)

    def from_one(excess: Array) -> Array:
        return (column - 1 / 3).astype(jnp.float32) * (1 + excess) ** 3

    def of_any_shape(excess: Array) -> Array:
        offset = jnp.log((raised - 1 / 3) / column).astype(jnp.float32)
        power = ((column < 1) / column).astype(jnp.float32)
        logs = offset + 3 * jnp.log1p(excess) + power * jnp.log(variates.uniform(boost_key, size))
        return jnp.where(in_logs, logs, column.astype(jnp.float32) * jnp.exp(logs))

    draws = jax.lax.cond(in_any_item((shape != 1).any()), by_rejection, exponential)
    return draws, ~jnp.isnan(sum_of_rows(draws))


def _cube_root_excess(key: Array, shape: Array, chains: int) -> Array:
    """Marsaglia and Tsang's w, where (shape - 1/3)(1 + w)^3 is gamma; NaN if none was accepted."""
    size, shape = (len(shape), chains), shape.astype(jnp.float32)

    def propose(key: Array) -> Array:
        normal_key, uniform_key = jax.random.split(key)
        excess, log_acceptance = variates.gamma_candidate(
            shape, variates.kept(variates.normal(normal_key, size))
        )
        if len(shape) <= FEW_ROWS:  # the vector stands or falls as a whole, so one uniform will do
            log_acceptance = variates.kept(sum_of_rows(log_acceptance))
        accepted = jnp.log(variates.uniform(uniform_key, log_acceptance.shape)) < log_acceptance
        return jnp.where(accepted, excess, jnp.nan)

    def retry(attempt: Array, excess: Array) -> Array:
        return jnp.where(jnp.isnan(excess), propose(jax.random.fold_in(key, attempt)), excess)

    if len(shape) <= FEW_ROWS:
        return propose(key)
    rounds = np.arange(1, MOST_ROUNDS + 1, dtype=np.float32)
    log_cost = np.log(rounds) + ((1 / (30 * shape - 10)) ** rounds).sum(axis=0)  # per valid vector
    return jax.lax.fori_loop(0, log_cost.argmin() + 1, retry, jnp.full(size, jnp.nan, jnp.float32))


def log_gammas_from_normals(shape: Array, z: Array) -> tuple[Array, Array]:
    """Log gammas as an increasing function of (rows, chains) normals, and their log weights.

    The function is close to the quantile function in both tails, so that the weights, which make
    the distribution exact, are nearly constant.
    """
    column = shape[:, None]
    large = _from_cube(jnp.maximum(column, 1), z)

    def with_small() -> tuple[Array, Array]:
        small = _from_exponential(jnp.minimum(column, 1), z)
        return jax.tree.map(lambda *pair: jnp.where(column <= 1, *pair), small, large)

    logs, log_weights = jax.lax.cond(shape.min() <= 1, with_small, lambda: large)
    return logs, sum_of_rows(log_weights)


def _from_cube(shape: Array, z: Array) -> tuple[Array, Array]:
    """Wilson and Hilferty's cube, whose log goes on as a parabola from where it bends as one."""
    d = shape - 1 / 3
    w = z * jax.lax.rsqrt(9 * d)
    above = jnp.maximum(w, 3**-0.5 - 1)
    below = w - above
    y = 3 * jnp.log(1 + above) + below * (3 / (1 + above) - 4.5 * below)
    slope = 1 / (1 + above) - 3 * below
    return jnp.log(d) + y, shape * y - d * jnp.expm1(y) + z**2 / 2 + jnp.log(slope)


def _from_exponential(shape: Array, z: Array) -> tuple[Array, Array]:
    """The quantiles of the distribution function (1 - exp(-x))^shape, for shapes up to 1."""
    log_tail = log_ndtr(-jnp.abs(z))
    log_root = jnp.where(z < 0, log_tail, jnp.log1p(-jnp.exp(log_tail))) / shape  # of 1 - exp(-x)
    x = jnp.where(log_root > -1e-17, jnp.log(shape) - log_tail, -jnp.log(-jnp.expm1(log_root)))
    log_x = jnp.where(log_root < -18, log_root, jnp.log(x))
    return log_x, (1 - shape) * (log_root - log_x)
