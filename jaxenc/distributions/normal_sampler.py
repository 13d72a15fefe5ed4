"""Independent draws of a normal vector, or of one that is normal given its variances."""

from typing import Any, NamedTuple

from jaxenc.arrays import Array, library_of
from jaxenc.distributions.vectors import Deviations
from jaxenc.sampling import small_matrices, variates
from jaxenc.sampling.alias import Alias


class Variance(NamedTuple):
    """How it moves coordinates that are standard normal at a typical variance."""

    precisions: Alias  # relative to the typical one
    from_prior: Any  # the shares of each coordinate's precision
    from_data: Any
    pull: Any  # of the data on its mean

    def apply(self, key: variates.Key, normals: variates.Rows) -> variates.Rows:
        precision = self.precisions.draw(key, len(normals[0]))

        def given(normal: Array, from_prior: Array, from_data: Array, pull: Array) -> Array:
            spread = library_of(key).rsqrt(from_prior + from_data * precision)
            return spread * (normal + pull * (precision - 1) * spread)

        return variates.each_row(given, normals, *self[1:])


class NormalSampler(NamedTuple):
    centre: Any
    factor: Any  # a vector if it is diagonal
    variance: Variance | None = None

    @property
    def values_per_draw(self) -> int:
        return self.centre.shape[-1]

    @property
    def work(self) -> float:
        return max(self.values_per_draw / 4, 1.0)

    def draw(self, key: variates.Key, chains: int) -> tuple[Deviations, bool]:
        rows = variates.normal_rows(variates.fold_in(key, 0), len(self.centre), chains)
        if self.variance is not None:
            rows = self.variance.apply(variates.fold_in(key, 1), rows)
        return Deviations(self.centre, self.factor, rows), True


class ChainNormals(NamedTuple):
    """Deviations that have a normal distribution for each state of some chains, drawn in turn."""

    centre: Any
    scale: Any
    mean: Any  # (P, states)
    factor: Any  # (P, P, states), or (P, states) if it is diagonal

    @property
    def values_per_draw(self) -> int:
        return self.centre.shape[-1]

    @property
    def at_once(self) -> int:
        return self.mean.shape[-1]

    def draw(self, key: variates.Key, chains: int) -> tuple[Deviations, bool]:
        xp, size, factor = library_of(key), len(self.centre), self.factor[..., None, :]
        noise = xp.kept(variates.normal(key, (size, chains))).reshape(size, -1, self.at_once)
        spread = factor * noise if factor.ndim == 3 else small_matrices.times(factor, noise)
        rows = xp.kept((self.mean[:, None] + spread).reshape(size, chains))
        return Deviations(self.centre, self.scale, rows), True
