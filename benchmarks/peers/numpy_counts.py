"""The paper's counts in vectorised NumPy: float32, its fastest generator, chunks that fit a cache.

A sampler yields (parameters, draws) chunks for ever. `inside` takes one, and says for each
hypothesis which draws obey it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

CHUNK = 8192
WARM_UP = 10
Sampler = Iterator[np.ndarray]
Inside = Callable[[np.ndarray], Sequence[np.ndarray]]


def generator(seed: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(seed))


def normals(size: int, random: np.random.Generator) -> Sampler:
    chunk = np.empty((size, CHUNK), np.float32)
    while True:
        yield random.standard_normal(dtype=np.float32, out=chunk)


def gammas(shapes: np.ndarray, random: np.random.Generator) -> Sampler:
    """Dirichlet vectors, but for their sum, which no order or ratio needs."""
    chunk = np.empty((*shapes.shape, CHUNK), np.float32)
    while True:
        for row, shape in zip(chunk.reshape(-1, CHUNK), shapes.ravel().tolist(), strict=True):
            if shape == 1:
                random.standard_exponential(dtype=np.float32, out=row)
            else:
                random.standard_gamma(shape, dtype=np.float32, out=row)
        yield chunk


def one_way_statistics(y: np.ndarray, group: np.ndarray, prior: dict[str, float]) -> tuple:
    """Columns of the groups' sizes and averages, and the sum of squares with the prior's."""
    sizes = np.bincount(group)
    averages = np.bincount(group, y) / sizes
    scatter = float(np.sum((y - averages[group]) ** 2)) + prior["df"] * prior["scale"]
    return sizes.astype(np.float32)[:, None], averages.astype(np.float32)[:, None], scatter


def gibbs(
    y: np.ndarray, group: np.ndarray, prior: dict[str, float], random: np.random.Generator
) -> Sampler:
    """The means of a one-way ANOVA, in as many chains as a chunk holds."""
    n, averages, scatter = one_way_statistics(y, group, prior)
    precision = np.full(CHUNK, len(y) / scatter, np.float32)
    for noise in normals(len(n), random):
        information = n * precision
        variance = 1 / (information + 1 / prior["variance"])
        means = variance * (information * averages + prior["mean"] / prior["variance"])
        means += np.sqrt(variance) * noise
        squares = scatter + n[:, 0] @ np.square(means - averages)
        precision = random.standard_gamma((len(y) + prior["df"]) / 2, CHUNK, np.float32)
        precision *= 2 / squares
        yield means


def hits_in(sampler: Sampler, inside: Inside) -> np.ndarray:
    return np.array([np.count_nonzero(obeys) for obeys in inside(next(sampler))])


def shares(samplers: Sequence[Sampler], inside: Inside, draws: int) -> np.ndarray:
    """Of each sampler's draws, in each hypothesis."""
    steps = draws // CHUNK
    hits = [sum(hits_in(sampler, inside) for _ in range(steps)) for sampler in samplers]
    return np.array(hits) / (steps * CHUNK)


def log_shares(samplers: Sequence[Sampler], inside: Inside, precision: float) -> np.ndarray:
    """For one hypothesis, drawing where it helps most until their ratio has this precision."""
    hits, draws = np.zeros(len(samplers)), np.zeros(len(samplers))
    variances, which = np.full(len(samplers), np.inf), 0
    while variances.sum() > precision**2:
        hits[which] += hits_in(samplers[which], inside)[0]
        draws[which] += CHUNK
        variances[which] = 1 / hits[which] - 1 / draws[which] if hits[which] else np.inf
        which = np.argmax(variances / np.maximum(draws, 1))
    return np.log(hits / draws)


def one_way(
    y: np.ndarray, group: np.ndarray, prior: dict[str, float], inside: Inside, draws: int, seed: int
) -> np.ndarray:
    """Prior and posterior shares of orders, which the scale of a shared prior cannot change."""
    random = generator(seed)
    posterior = islice(gibbs(y, group, prior, random), WARM_UP, None)
    return shares([normals(group.max() + 1, random), posterior], inside, draws)


def table(counts: np.ndarray, inside: Inside, draws: int, seed: int) -> np.ndarray:
    """Prior and posterior shares, under a uniform prior."""
    random = generator(seed)
    return shares([gammas(0 * counts + 1, random), gammas(counts + 1, random)], inside, draws)


def table_log_bfs(
    counts: np.ndarray,
    concentration: float,
    hypotheses: Sequence[tuple[Callable[[np.ndarray], np.ndarray], Inside]],
    complexities: Sequence[float | None],
    precision: float,
    seed: int,
) -> np.ndarray:
    """Each hypothesis comes with the margin that it needs, and only that is drawn."""
    random, prior, log_bfs = generator(seed), np.full(counts.shape, concentration), []
    for (margin, inside), known in zip(hypotheses, complexities, strict=True):
        shapes = [prior + counts, prior] if known is None else [prior + counts]
        logs = log_shares([gammas(margin(each), random) for each in shapes], inside, precision)
        log_bfs.append(logs[0] - (logs[1] if known is None else known))
    return np.array(log_bfs)


def given_draws(posterior: np.ndarray, prior: np.ndarray, inside: Inside, _seed: int) -> tuple:
    """From (chains, draws, parameters) arrays: a log Bayes factor, and its batch-means error."""
    logs, variance = [], 0.0
    for draws in (posterior, prior):
        batches = inside(draws.reshape(-1, draws.shape[-1]).T)[0].reshape(40, -1).mean(axis=1)
        logs.append(np.log(batches.mean()))
        variance += batches.var(ddof=1) / len(batches) / batches.mean() ** 2
    return logs[0] - logs[1], variance**0.5
