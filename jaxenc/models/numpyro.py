"""Any NumPyro model as the encompassing model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import distributions, handlers

from jaxenc.arrays import Floats
from jaxenc.data.draws import element_names
from jaxenc.errors import InputError
from jaxenc.estimators.base import Goal, Mass
from jaxenc.estimators.count import Worth, count
from jaxenc.estimators.drawn import Drawn, depths, indices_in
from jaxenc.estimators.nuts import NutsPosterior
from jaxenc.estimators.sources import draw
from jaxenc.hypotheses.kernel import evaluate
from jaxenc.hypotheses.region import Constraint, Region
from jaxenc.hypotheses.vocabulary import Vocabulary
from jaxenc.models.base import Encompassing
from jaxenc.models.draws import DrawnModel
from jaxenc.models.numpyro_program import KEY, bind
from jaxenc.sampling.variates import widened
from jaxenc.trees import node

PILOT_VALUES = 2**21


class NumPyro(DrawnModel):
    """A NumPyro model, with its prior drawn forwards and its posterior by NUTS.

    The parameters are the continuous latent sites and the deterministic ones; a vector's elements
    are `theta[0]`, `theta[1]`, ... Observed sites and factors make up the likelihood.

    Parameters
    ----------
    model_fn
        The model, with proper priors and none of the hypotheses' constraints.
    *args, **kwargs
        What to call it with, the data included.
    """

    kind = "numpyro"

    def __init__(self, model_fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        if not callable(model_fn):
            raise InputError(f"model_fn is a {type(model_fn).__name__}; pass the model function.")
        # JAX remembers the type that it gave an array, which would upset the user's own sampling.
        args, kwargs = jax.tree.map(
            lambda a: a.copy() if type(a) is np.ndarray else a, (args, kwargs)
        )
        with jax.enable_x64(True):
            shapes, latent, self.n = _inspect(partial(model_fn, *args, **kwargs))
            model = bind(model_fn, args, kwargs)
            names = [
                name
                for site, shape in shapes.items()
                for name in element_names(site, [range(size) for size in shape])
            ]
            arrays, work = jax.tree.map(lambda a: np.asarray(a)[None], model.args), 2 * (latent + 1)
            forward = Forward(np.zeros(1), arrays, model.func, tuple(shapes), work, len(names))
            pilot = draw(forward, int(np.clip(PILOT_VALUES // len(names), 128, 4096)), (0,))
        positive = np.flatnonzero((pilot > 0).all(axis=0)).tolist()
        self.vocabulary = Vocabulary.of_parameters(names, positive=positive)
        self._encompassing = Encompassing(
            ForwardPrior(forward, pilot),
            NutsPosterior(model, tuple(shapes), size=latent + self.n),
            {"source": f"the model {getattr(model_fn, '__name__', 'function')}"},
        )


class Sites(NamedTuple):
    """A (chains, elements) array for each site. Those that no constraint reads are never drawn."""

    arrays: Sequence[Array]

    def margins(self, constraints: tuple[Constraint, ...]) -> list[Array]:
        return [evaluate(each.form, lambda leaf: self._element(leaf.index)) for each in constraints]

    def values(self) -> Array:
        return jnp.concatenate(self.arrays, axis=1).T.astype(jnp.float64)

    def _element(self, index: int) -> Array:
        for array in self.arrays:
            if index < array.shape[1]:
                break
            index -= array.shape[1]
        return array[:, index]


@node
@dataclass(frozen=True)
class Forward:
    """A `Sampler` that runs the model, whose observed sites then have no effect."""

    items: Any  # makes this a batch, even if the model has no arrays
    arrays: tuple
    model: Callable[..., Any] = field(metadata={"static": True})
    sites: tuple[str, ...] = field(metadata={"static": True})
    work: float = field(metadata={"static": True})
    size: int = field(metadata={"static": True})

    needs_compiling = True

    @property
    def values_per_draw(self) -> float:
        return max(self.size / 16, 16)  # most are never read

    def draw(self, key: Array, chains: int) -> tuple[Sites, bool]:
        def run(key: Array) -> list[Array]:
            trace = handlers.trace(handlers.seed(self.model, key)).get_trace(*self.arrays)
            return [jnp.ravel(trace[site]["value"]) for site in self.sites]

        return Sites(jax.vmap(run)(jax.random.split(widened(key), chains))), True


class ForwardPrior(Drawn):
    def __init__(self, forward: Forward, pilot: Floats) -> None:
        self._forward, self._pilot = forward, pilot

    def count(self, regions: tuple[Region, ...], goal: Goal) -> list[Mass]:
        # This refuses ties, and priors so vague that draws overflow, which a count cannot see.
        depths({index: self._pilot[:, index] for index in indices_in(regions)}, regions)
        return count(self._forward, regions, goal, Worth(np.inf, goal.for_complements().max_draws))

    def vectors(self, n: int, seed: int) -> Floats:
        return draw(self._forward, n, (seed,))


def _inspect(model: Callable[[], Any]) -> tuple[dict[str, tuple[int, ...]], int, int]:
    """The shape of each named site, and the numbers of latent and of observed values."""
    trace: dict[str, Any] = {}

    def run(key: Array) -> None:
        checked = handlers.substitute(handlers.seed(model, key), substitute_fn=_check_site)
        trace.update(handlers.trace(checked).get_trace())

    jax.eval_shape(run, KEY)
    sites = [site for site in trace.values() if site["type"] in ("sample", "deterministic")]
    observed = [site for site in sites if site.get("is_observed")]
    named = [site for site in sites if not site.get("is_observed")]
    latent = sum(np.size(site["value"]) for site in named if site["type"] == "sample")
    if not latent or not observed:
        raise InputError(
            f"The model has no {'observed' if latent else 'latent'} site. It needs parameters with "
            "priors, and data: pass those after it, as in NumPyro(model, x, y=y)."
        )
    shapes = {site["name"]: np.shape(site["value"]) for site in named}
    return shapes, latent, sum(np.size(site["value"]) for site in observed)


def _check_site(site: dict[str, Any]) -> None:
    if site["type"] != "sample" or site["is_observed"]:
        return
    prior = site["fn"]
    while not isinstance(prior, distributions.MaskedDistribution) and hasattr(prior, "base_dist"):
        prior = prior.base_dist
    flat = isinstance(prior, distributions.ImproperUniform | distributions.MaskedDistribution)
    if flat or site["scale"] is not None:
        raise InputError(
            f"The prior of {site['name']} is improper, masked or scaled, so a hypothesis has no "
            "prior mass to draw. Give it a proper prior, such as a wide normal."
        )
    if site["fn"].support.is_discrete:
        raise InputError(
            f"{site['name']} is discrete and unobserved, which NUTS cannot sample. If it is data, "
            "pass it to the model; otherwise sum it out, or sample elsewhere and use Draws."
        )
