"""Warm-up that goes on until the chains agree."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxenc.arrays import Array, library_of
from jaxenc.sampling import variates

FIRST_WINDOW = 8
LAST_WINDOW = 2048
# The variance between chains' means over that within chains, or R-hat squared less one. It is about
# the autocorrelation time over the window, and a warm-up lasts two windows: six such times or more,
# over which the trace of the starting points shrinks by exp(-12).
AGREEMENT = 1 / 3
DRIFT = 5  # standard errors by which the mean of all chains may move between two windows


class Warm(NamedTuple):
    state: Any
    converged: Array
    autocorrelation_time: Array


def warm_up(key: variates.Key, sweep: Callable[[variates.Key, Any], Any], state: Any) -> Warm:
    """Sweep in windows of doubling length, until the (quantities, chains) `state[0]` agree."""
    xp = library_of(key)

    def run_window(loop: tuple[Array, Array, Warm]) -> tuple[Array, Array, Warm]:
        done, earlier_means, warm = loop
        length = xp.maximum(done, FIRST_WINDOW)

        def accumulate(number: Array, totals: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
            state, sums, squares = totals
            state = sweep(variates.fold_in(key, number), state)
            return state, sums + state[0], squares + state[0] ** 2

        zeros = xp.zeros_like(earlier_means)
        state, sums, squares = xp.fori_loop(
            done, done + length, accumulate, (warm.state, zeros, zeros)
        )
        means = sums / length
        within = xp.mean(squares - sums * means, axis=1) / (length - 1)
        disagreement = xp.max(xp.var(means, axis=1, ddof=1) / within)
        moves = means - earlier_means
        steady = xp.mean(moves, axis=1) ** 2 <= DRIFT**2 * xp.var(moves, axis=1) / moves.shape[1]
        converged = (done > 0) & (disagreement < AGREEMENT) & steady.all()
        return done + length, means, Warm(state, converged, xp.maximum(length * disagreement, 1))

    def goes_on(loop: tuple[Array, Array, Warm]) -> Array:
        done, means, warm = loop
        return ~warm.converged & (done <= LAST_WINDOW) & xp.isfinite(means).all()

    cold = Warm(state, xp.bool_(False), xp.ones((), state[0].dtype))
    return xp.while_loop(goes_on, run_window, (xp.int32(0), state[0], cold))[2]
