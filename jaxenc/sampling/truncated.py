"""The standard normal cut to an interval, however far out in a tail that lies.

An interval is mirrored into the upper half. One beyond FAR is then treated as a shrunken copy of
one at FAR, where the tail is already all but exponential; the weights make up the difference.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

FAR = 25.0


class Interval(NamedTuple):
    sign: Array
    start: Array  # of the mirrored interval
    stretch: Array
    low: Array  # of its stand-in
    high: Array
    beyond: Array  # the mass above the stand-in
    mass: Array

    @staticmethod
    def of(lower: Array, upper: Array) -> "Interval":
        mirrored = lower + upper < 0
        start = jnp.maximum(jnp.where(mirrored, -upper, lower), -FAR)
        end = jnp.maximum(jnp.where(mirrored, -lower, upper), start)
        low, stretch = jnp.minimum(start, FAR), jnp.maximum(start / FAR, 1)
        high = jnp.minimum(low + (end - start) * stretch, FAR + 5)
        above, beyond = (jax.lax.erfc(edge / np.sqrt(2)) / 2 for edge in (low, high))
        return Interval(1 - 2.0 * mirrored, start, stretch, low, high, beyond, above - beyond)

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance, to three digits beyond FAR."""
        scale = np.sqrt(2 * np.pi) * jnp.maximum(self.mass, 1e-300)
        left, right = (jnp.exp(-(edge**2) / 2) / scale for edge in (self.low, self.high))
        mean = jnp.clip(left - right, self.low, self.high)
        variance = 1 - (mean - self.low) * left - (self.high - mean) * right
        variance = jnp.clip(variance, 1e-8, jnp.clip((self.high - self.low) ** 2 / 12, 1e-8, 1))
        return self._restore(mean), variance / self.stretch**2

    def draw(self, uniform: Array) -> tuple[Array, Array]:
        """A value, and the log of the normal's density over the density that it was drawn from."""
        stand_in = jnp.clip(-ndtri(self.beyond + uniform * self.mass), self.low, self.high)
        value = self._restore(stand_in)
        return value, jnp.log(self.mass / self.stretch) + (stand_in**2 - value**2) / 2

    def _restore(self, stand_in: Array) -> Array:
        return self.sign * (self.start + (stand_in - self.low) / self.stretch)
