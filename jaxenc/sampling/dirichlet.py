"""The independent gamma variables behind a Dirichlet distribution, a row for each shape."""

import numpy as np

from jaxenc.arrays import Array, is_host, library_of
from jaxenc.sampling import variates
from jaxenc.trees import map_arrays

# Smaller gammas underflow or vanish in sums, and larger ones vary in too few of float32's digits.
PLAIN_SHAPES = (0.3, 1e6)
FEW_ROWS = 12  # up to here, dropping a vector with a rejected row is cheaper than retrying
MOST_ROUNDS = 6


def needs_logs(shape: Array) -> Array:
    return (shape.min() < PLAIN_SHAPES[0]) | (shape.max() > PLAIN_SHAPES[1])


def draw_gammas(
    key: variates.Key, shape: Array, chains: int, in_logs: Array
) -> tuple[Array, Array]:
    """(rows, chains) float32 gammas, or with `in_logs` log(gamma / shape), and the valid chains.

    Rejection does not depend on the accepted values, so a vector that holds one can be dropped.
    """
    xp, size, column = library_of(key), (len(shape), chains), shape[:, None]
    raised = column + (column < 1)  # Gamma(a) is Gamma(a + 1) U^(1/a)

    def log_uniform() -> Array:
        return xp.log(variates.uniform(variates.fold_in(key, 1), size))

    def by_rejection() -> Array:
        if is_host(key) and not in_logs:  # NumPy's own loop beats whole-array rounds
            return np.array([key.standard_gamma(each, chains, np.float32) for each in shape])
        excess = _cube_root_excess(variates.fold_in(key, 0), raised, chains)
        is_general = in_logs | xp.in_any_item(shape.min() < 1)
        return xp.cond(is_general, of_any_shape, from_one, excess)

    def from_one(excess: Array) -> Array:
        return (column - 1 / 3).astype(np.float32) * variates.cube(1 + excess)

    def of_any_shape(excess: Array) -> Array:
        offset = xp.log((raised - 1 / 3) / column).astype(np.float32)
        power = ((column < 1) / column).astype(np.float32)
        logs = offset + 3 * xp.log1p(excess) + power * log_uniform()
        return xp.where(in_logs, logs, column.astype(np.float32) * xp.exp(logs))

    draws = xp.cond(xp.in_any_item((shape != 1).any()), by_rejection, lambda: -log_uniform())
    return draws, ~xp.isnan(xp.sum_of_rows(draws))


def _cube_root_excess(key: variates.Key, shape: Array, chains: int) -> Array:
    """Marsaglia and Tsang's w, where (shape - 1/3)(1 + w)^3 is gamma; NaN if none was accepted."""
    xp, size, shape = library_of(key), (len(shape), chains), shape.astype(np.float32)

    def propose(key: variates.Key) -> Array:
        normal_key, uniform_key = variates.fold_in(key, 0), variates.fold_in(key, 1)
        excess, log_acceptance = variates.gamma_candidate(
            shape, xp.kept(variates.normal(normal_key, size))
        )
        if len(shape) <= FEW_ROWS:  # the vector stands or falls as a whole, so one uniform will do
            log_acceptance = xp.kept(xp.sum_of_rows(log_acceptance))
        accepted = xp.log(variates.uniform(uniform_key, log_acceptance.shape)) < log_acceptance
        return xp.where(accepted, excess, np.nan)

    def retry(attempt: Array, excess: Array) -> Array:
        return xp.where(xp.isnan(excess), propose(variates.fold_in(key, attempt)), excess)

    if len(shape) <= FEW_ROWS:
        return propose(key)
    rounds = np.arange(1, MOST_ROUNDS + 1, dtype=np.float32)
    log_cost = np.log(rounds) + ((1 / (30 * shape - 10)) ** rounds).sum(axis=0)  # per valid vector
    return xp.fori_loop(0, log_cost.argmin() + 1, retry, xp.full(size, np.nan, np.float32))


def log_gammas_from_normals(shape: Array, z: Array) -> tuple[Array, Array]:
    """Log gammas as an increasing function of (rows, chains) normals, and their log weights.

    The function is close to the quantile function in both tails, so that the weights, which make
    the distribution exact, are nearly constant.
    """
    xp, column = library_of(z), shape[:, None]
    large = _from_cube(xp.maximum(column, 1), z)

    def with_small() -> tuple[Array, Array]:
        small = _from_exponential(xp.minimum(column, 1), z)
        return map_arrays(lambda *pair: xp.where(column <= 1, *pair), small, large)

    logs, log_weights = xp.cond(shape.min() <= 1, with_small, lambda: large)
    return logs, xp.sum_of_rows(log_weights)


def _from_cube(shape: Array, z: Array) -> tuple[Array, Array]:
    """Wilson and Hilferty's cube, whose log goes on as a parabola from where it bends as one."""
    xp, d = library_of(z), shape - 1 / 3
    w = z * xp.rsqrt(9 * d)
    above = xp.maximum(w, 3**-0.5 - 1)
    below = w - above
    y = 3 * xp.log(1 + above) + below * (3 / (1 + above) - 4.5 * below)
    slope = 1 / (1 + above) - 3 * below
    return xp.log(d) + y, shape * y - d * xp.expm1(y) + z**2 / 2 + xp.log(slope)


def _from_exponential(shape: Array, z: Array) -> tuple[Array, Array]:
    """The quantiles of the distribution function (1 - exp(-x))^shape, for shapes up to 1."""
    xp = library_of(z)
    log_tail = xp.log_ndtr(-abs(z))
    log_root = xp.where(z < 0, log_tail, xp.log1p(-xp.exp(log_tail))) / shape  # of 1 - exp(-x)
    x = xp.where(log_root > -1e-17, xp.log(shape) - log_tail, -xp.log(-xp.expm1(log_root)))
    log_x = xp.where(log_root < -18, log_root, xp.log(x))
    return log_x, (1 - shape) * (log_root - log_x)
