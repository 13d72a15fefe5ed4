"""The paper's counts in vectorised NumPy: float32, its fastest generator, chunks that fit a cache.

Each returns the shares of prior and of posterior vectors in each hypothesis.
"""

from collections.abc import Sequence

import numpy as np

CHUNK = 8192
WARM_UP = 10


def ordered_means(
    y: np.ndarray,
    group: np.ndarray,
    prior: dict[str, float],
    orders: Sequence[Sequence[int]],
    draws: int,
    seed: int,
) -> np.ndarray:
    """Gibbs sampling of a one-way ANOVA, in as many chains as a chunk holds."""
    random, steps = np.random.Generator(np.random.SFC64(seed)), draws // CHUNK
    sizes = np.bincount(group)
    averages = np.bincount(group, y) / sizes
    scatter = float(np.sum((y - averages[group]) ** 2)) + prior["df"] * prior["scale"]
    n, averages = sizes.astype(np.float32)[:, None], averages.astype(np.float32)[:, None]
    normals = np.empty((len(n), CHUNK), np.float32)
    hits = np.zeros((2, len(orders)))

    def count(means: np.ndarray) -> list[int]:
        return [
            np.count_nonzero((means[a] < means[b]) & (means[b] < means[c]) & (means[c] < means[d]))
            for a, b, c, d in orders
        ]

    for _ in range(steps):  # the means share a prior, whose scale cannot change their order
        hits[0] += count(random.standard_normal(dtype=np.float32, out=normals))
    precision = np.full(CHUNK, len(y) / scatter, np.float32)
    for step in range(-WARM_UP, steps):
        information = n * precision
        variance = 1 / (information + 1 / prior["variance"])
        means = variance * (information * averages + prior["mean"] / prior["variance"])
        means += np.sqrt(variance) * random.standard_normal(dtype=np.float32, out=normals)
        squares = scatter + n[:, 0] @ np.square(means - averages)
        precision = random.standard_gamma((len(y) + prior["df"]) / 2, CHUNK, np.float32)
        precision *= 2 / squares
        if step >= 0:
            hits[1] += count(means)
    return hits / (steps * CHUNK)


def substance(counts: np.ndarray, draws: int, seed: int) -> np.ndarray:
    """Four hypotheses on a 2 x 2 x 2 table's marginal odds ratios, under a uniform prior."""
    random, steps = np.random.Generator(np.random.SFC64(seed)), draws // CHUNK
    gammas = np.empty((8, CHUNK), np.float32)
    cells = gammas.reshape(2, 2, 2, CHUNK)  # odds ratios do not need them normalised
    hits = np.zeros((2, 4))

    def odds_ratio(margin: np.ndarray) -> np.ndarray:
        return margin[0, 0] * margin[1, 1] / (margin[0, 1] * margin[1, 0])

    def count() -> list[int]:
        cm = odds_ratio(cells[0] + cells[1])
        am = odds_ratio(cells[:, 0] + cells[:, 1])
        ac = odds_ratio(cells[:, :, 0] + cells[:, :, 1])
        two = (cm > 1) & (ac > 1)
        three = two & (am > 1)
        lowest, highest = three & (am < cm) & (am < ac), three & (am > cm) & (am > ac)
        return [np.count_nonzero(inside) for inside in (two, three, lowest, highest)]

    for _ in range(steps):
        random.standard_exponential(dtype=np.float32, out=gammas)
        hits[0] += count()
        for row, cases in zip(gammas, counts.tolist(), strict=True):
            random.standard_gamma(cases + 1, dtype=np.float32, out=row)
        hits[1] += count()
    return hits / (steps * CHUNK)
