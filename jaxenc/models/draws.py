"""Prior and posterior draws from any other program."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.data.draws import group_of, read_draws
from jaxenc.errors import InputError
from jaxenc.estimators.base import Goal, Mass
from jaxenc.estimators.drawn import Drawn, count_depths, depths, indices_in, regions_of
from jaxenc.hypotheses.region import Event, Hypothesis, Region
from jaxenc.hypotheses.vocabulary import Vocabulary
from jaxenc.models.base import Encompassing, Hypotheses, Model


class DrawnModel(Model):
    """A model whose prior and posterior are the user's own, and known through draws."""

    statistics = None
    affordable_draws = 20_000  # of the prior and of the posterior, for a plot
    _encompassing: Encompassing

    def encompass(
        self, hypotheses: Sequence[Hypothesis], statistics: Any, prior: Any
    ) -> Encompassing:
        regions_of(hypotheses)
        return self._encompassing

    def _draw(self, single: Drawn, n: int, seed: int, within: Event) -> Floats:
        return single.vectors_within(within, n, seed)


class Draws(DrawnModel):
    """Draws of an unconstrained model from Stan, PyMC or anything else.

    Parameters
    ----------
    posterior, prior
        Each is an ArviZ tree, xarray data, a data frame (a row for each draw, with a `chain` or
        `.chain` column if there are chains) or a mapping from names to arrays. An array's first
        axis holds the draws, in the order drawn, and further axes a vector's elements, such as
        `theta[0]`. A first axis shorter than 100 holds chains, and then the second the draws.
        `prior` may be left out if `posterior` is a tree that has a prior group.
    """

    kind = "draws"
    n = None

    def __init__(self, posterior: Any, prior: Any = None) -> None:
        # A tree from a run without the likelihood calls its draws a posterior.
        candidates = [group_of(prior, "prior"), group_of(prior, "posterior"), prior]
        candidates.append(group_of(posterior, "prior"))
        prior = next((each for each in candidates if each is not None), None)
        if prior is None:
            raise InputError(
                "Prior draws are missing. Posterior odds are not a Bayes factor, which divides the "
                "posterior mass by the prior mass. Sample the same model without its likelihood, "
                "and call Draws(posterior, prior)."
            )
        group = group_of(posterior, "posterior")
        after = read_draws(posterior if group is None else group, "posterior")
        before = read_draws(prior, "prior")
        names = [name for name in after if name in before]
        if not names:
            raise InputError("The prior and posterior draws have no name in common.")
        if all(np.array_equal(after[name], before[name]) for name in names):
            raise InputError(
                "The prior draws are the posterior draws. Sample the same model without its "
                "likelihood, and pass those draws as the prior."
            )
        positive = [
            i for i, name in enumerate(names) if min(after[name].min(), before[name].min()) > 0
        ]
        self.vocabulary = Vocabulary.of_parameters(names, positive=positive)
        if lacking := list(dict.fromkeys(name[0][0] for name in after if name not in before)):
            self.vocabulary.remark = f"There are no prior draws of {', '.join(lacking[:6])}."
        self.affordable_draws = min(before[names[0]].size, after[names[0]].size)
        self._encompassing = Encompassing(
            Supplied("prior", self.parameters, [before[name] for name in names]),
            Supplied("posterior", self.parameters, [after[name] for name in names]),
            {"source": "supplied draws", "draws": np.array([before[names[0]].size])},
        )

    def _sample(self, which: str, n: int, seed: int, hypotheses: Hypotheses | None) -> Floats:
        vectors = super()._sample(which, n, seed, hypotheses)
        if len(vectors) < n:
            raise InputError(f"{n:,} {which} draws are asked for, but {len(vectors):,} were given.")
        return vectors


class Supplied(Drawn):
    """A fixed set of draws, all of which are counted whatever the goal."""

    def __init__(self, role: str, names: Sequence[str], columns: Sequence[Floats]) -> None:
        self._role, self._names, self._columns = role, names, columns

    def count(self, regions: tuple[Region, ...], goal: Goal) -> list[Mass]:
        columns = {index: self._columns[index] for index in indices_in(regions)}
        for index, values in columns.items():
            if missing := np.count_nonzero(~np.isfinite(values)):
                raise InputError(
                    f"{missing:,} {self._role} draws of {self._names[index]} are missing or "
                    "infinite. Leaving them out would bias the count, so mend the sampler's output."
                )
        return count_depths(depths(columns, regions))

    def vectors(self, n: int, seed: int) -> Floats:
        rows = np.sort(np.random.default_rng(seed).permutation(self._columns[0].size)[:n])
        return np.column_stack([column.ravel()[rows] for column in self._columns])
