"""The standard normal cut to an interval, however far out in a tail that lies.

An interval is mirrored into the upper half. One beyond FAR is then treated as a shrunken copy of
one at FAR, where the tail is already all but exponential; the weights make up the difference.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import library_of

FAR = 25.0


class Interval(NamedTuple):
    sign: Any
    start: Any  # of the mirrored interval
    stretch: Any
    low: Any  # of its stand-in
    high: Any
    beyond: Any  # the mass above the stand-in
    mass: Any

    @staticmethod
    def of(lower: Any, upper: Any) -> "Interval":
        xp, mirrored = library_of(lower), lower < -upper
        start = xp.maximum(xp.maximum(lower, -upper), -FAR)
        width = xp.maximum(xp.maximum(upper, -lower) - start, 0) * (lower < upper)
        low, stretch = xp.minimum(start, FAR), xp.maximum(start / FAR, 1)
        high = xp.minimum(low + width * stretch, FAR + 5)
        above, beyond = _tail(low), xp.cond(xp.any(high < FAR + 5), _tail, xp.zeros_like, high)
        return Interval(1 - 2.0 * mirrored, start, stretch, low, high, beyond, above - beyond)

    def moments(self) -> tuple[Any, Any]:
        """The mean and the variance, to three digits beyond FAR."""
        xp = library_of(self.mass)
        scale = np.sqrt(2 * np.pi) * xp.maximum(self.mass, 1e-300)
        left, right = (xp.exp(-(edge**2) / 2) / scale for edge in (self.low, self.high))
        mean = xp.clip(left - right, self.low, self.high)
        variance = 1 - (mean - self.low) * left - (self.high - mean) * right
        variance = xp.clip(variance, 1e-8, xp.clip((self.high - self.low) ** 2 / 12, 1e-8, 1))
        return self._restore(mean), variance / self.stretch**2

    def draw(self, uniform: Any) -> tuple[Any, Any]:
        """A value, and the log of the normal's density over the density that it was drawn from."""
        xp = library_of(self.mass)
        stand_in = xp.clip(-xp.ndtri(self.beyond + uniform * self.mass), self.low, self.high)
        value = self._restore(stand_in)
        return value, xp.log(self.mass / self.stretch) + (stand_in**2 - value**2) / 2

    def _restore(self, stand_in: Any) -> Any:
        return self.sign * (self.start + (stand_in - self.low) / self.stretch)


def draw_between(lower: Any, upper: Any, uniform: Any) -> tuple[Any, Any]:
    """As `Interval.draw`, with a shortcut where all are lower bounds that are not FAR."""
    xp = library_of(uniform)

    def above() -> tuple[Any, Any]:
        mass = _tail(lower)
        return -xp.ndtri(uniform * mass), xp.log(mass)

    is_plain = (lower.max() < FAR) & (upper.min() > FAR + 5)
    return xp.cond(is_plain, above, lambda: Interval.of(lower, upper).draw(uniform))


def _tail(edge: Any) -> Any:
    return library_of(edge).erfc(edge * 0.5**0.5) / 2
