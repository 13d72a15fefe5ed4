"""Counting on a NumPyro model's posterior, drawn by NUTS for as long as the goal demands."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial
from numpyro.diagnostics import split_gelman_rubin
from numpyro.infer import NUTS
from numpyro.infer.util import constrain_fn

from jaxenc.arrays import Floats, run
from jaxenc.batch import concatenate
from jaxenc.errors import ConvergenceError
from jaxenc.estimators.base import Goal, Mass
from jaxenc.estimators.drawn import STRETCHES, Drawn, count_depths, depths, indices_in
from jaxenc.estimators.teams import side_by_side
from jaxenc.hypotheses.region import Region
from jaxenc.sampling import variates

BLOCK = 250  # steps in one compiled call, so that Ctrl-C is heard
TEAMS = 2  # of chains, each on a thread
WARM_UP = 1000
FIRST_LOOK = 1000  # steps of each chain on which mixing is judged, doubled while they disagree
LAST_LOOK = 8000
ACCEPTANCE_RATES = (0.8, 0.97)  # smaller steps are tried once, after divergences
MOST_DIVERGENT = 1e-4  # of the draws: a long run on a sound model meets a stray one
MOST_R_HAT = 1.01


class _Diverged(ConvergenceError):
    pass


class NutsPosterior(Drawn):
    """`size` is the number of latent and observed values, which a gradient's cost follows."""

    def __init__(self, model: Partial, sites: tuple[str, ...], size: int) -> None:
        self.chains = 16 if size < 1000 else 4
        self.gradient_work = 70 + size / 5  # in plain draws, as `max_draws` is
        self.model = model
        self.constrain = partial(run, _constrain, True, model, sites=sites)
        self._runs: dict[tuple[tuple[int, ...], float], Run] = {}

    @cached_property
    def blank_state(self) -> Any:
        """Of a team, in the shape that the compiled steps take."""
        keys = variates.keys((), self.chains // TEAMS)
        with jax.enable_x64(True):
            shapes, _ = jax.eval_shape(_advance, self.model, True, ACCEPTANCE_RATES[0], keys, None)
        return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)

    def count(self, regions: tuple[Region, ...], goal: Goal) -> list[Mass]:
        return self._without_divergences(goal.seed, lambda run: self._count(run, regions, goal))

    def vectors(self, n: int, seed: int) -> Floats:
        def collect(run: Run) -> Floats:
            steps = -(-n // self.chains)
            values = np.concatenate([self.constrain(z) for z in run.blocks(steps)], axis=1)
            return values[:, :steps].reshape(-1, values.shape[2])[:n]

        return self._without_divergences((seed,), collect)

    def _count(self, run: "Run", regions: tuple[Region, ...], goal: Goal) -> list[Mass]:
        indices, found = indices_in(regions), list[Floats]()
        first = min(FIRST_LOOK * self.chains, goal.max_draws)
        wanted: float = max(goal.draws or first, STRETCHES)
        goals = goal, goal.for_complements()
        precisions = np.array([each.precision for each in goals])
        budgets = np.maximum([each.max_draws / run.work for each in goals], first)
        while True:
            steps = max(int(np.ceil(wanted / self.chains)), 4)
            for z in run.blocks(steps)[len(found) :]:
                values = np.asarray(self.constrain(z))
                found.append(depths({index: values[..., index] for index in indices}, regions))
            masses = count_depths(np.concatenate(found, axis=2)[..., :steps])
            shortfalls = (
                np.hstack([[m.log.error, m.complement().log.error] for m in masses]).T / precisions
            )
            needed = np.minimum(1.2 * wanted * shortfalls**2, budgets)
            target = needed[shortfalls > 1].max(initial=0)
            if goal.draws or target <= wanted:
                return masses
            goal.progress(wanted / target)
            wanted = min(target, 4 * wanted)

    def _without_divergences(self, seed: tuple[int, ...], use: Callable[["Run"], Any]) -> Any:
        """The last seed's runs are kept, so that trying another hypothesis samples nothing anew."""
        self._runs = {key: run for key, run in self._runs.items() if key[0] == seed}
        for rate in ACCEPTANCE_RATES:
            try:
                if (seed, rate) not in self._runs:
                    self._runs[seed, rate] = Run(self, seed, rate)
                return use(self._runs[seed, rate])
            except _Diverged as error:
                failure = str(error)
        raise ConvergenceError(failure)


def _advance(model: Partial, fresh: Array, rate: Array, keys: Array, state: Any) -> tuple[Any, ...]:
    """A block of steps. Starting and going on share their code, which is slow to compile."""

    def chain(key: Array, state: Any) -> tuple[Any, ...]:
        kernel = NUTS(model, target_accept_prob=rate)
        start = kernel.init(key, WARM_UP, model_args=(), model_kwargs={})
        if state is None:
            return start, None

        def step(state: Any, _: None) -> tuple[Any, Any]:
            state = kernel.sample(state, (), {})
            return state, (state.z, state.diverging, state.num_steps)

        state = jax.tree.map(lambda new, old: jnp.where(fresh, new, old), start, state)
        return jax.lax.scan(step, state, length=BLOCK)

    return jax.vmap(chain)(keys, state)


def _constrain(model: Partial, z: dict[str, Array], sites: tuple[str, ...]) -> Array:
    def values(z: dict[str, Array]) -> Array:
        found = constrain_fn(model, (), {}, z, return_deterministic=True)
        return ravel_pytree([found[site] for site in sites])[0].astype(jnp.float64)

    return jax.vmap(jax.vmap(values))(z)


class Run:
    """Chains that have warmed up and agree, with their draws so far on the unconstrained scale."""

    def __init__(self, posterior: NutsPosterior, seed: tuple[int, ...], rate: float) -> None:
        self._model, self._rate = posterior.model, rate
        self._keys = np.split(variates.keys(seed, posterior.chains), TEAMS)
        self._blocks: list[tuple[dict[str, Floats], np.ndarray, np.ndarray]] = []
        self._states = [posterior.blank_state] * TEAMS
        for block in range(WARM_UP // BLOCK):
            self._step(fresh=block == 0)
        self._checked = FIRST_LOOK
        while (worst := self._worst_r_hat())[0] > MOST_R_HAT:
            if self._checked >= LAST_LOOK:
                raise ConvergenceError(
                    f"The chains do not agree about {worst[1]}: R-hat is {worst[0]:.2f} after "
                    f"{self._checked:,} steps each. The posterior may have several modes, or "
                    "parameters that the data cannot tell apart; constrain or reparameterise them."
                )
            self._checked *= 2
        # The chains move in lockstep, so the longest trajectory sets the pace.
        gradients = np.mean([lengths.max(axis=0) for _, _, lengths in self._blocks])
        self.work = float(gradients) * posterior.gradient_work

    def blocks(self, steps: int) -> list[dict[str, Floats]]:
        """Blocks that hold at least this many steps of each chain."""
        needed = -(-max(steps, self._checked) // BLOCK)
        while len(self._blocks) < needed:
            self._blocks.append(self._step(fresh=False))
        divergent = np.concatenate([flags for _, flags, _ in self._blocks[:needed]])
        if divergent.mean() > MOST_DIVERGENT:
            raise _Diverged(
                f"NUTS diverged in {divergent.sum():,} of {divergent.size:,} draws, even with "
                "small steps, so it may have missed part of the posterior. Check the data for "
                "missing values, and reparameterise: non-centred effects often help."
            )
        return [z for z, _, _ in self._blocks[: -(-steps // BLOCK)]]

    def _step(self, fresh: bool) -> Any:
        shared = ([each] * TEAMS for each in (self._model, fresh, self._rate))
        moved = jax.device_get(side_by_side(_advance, True, *shared, self._keys, self._states))
        self._states = [state for state, _ in moved]
        return concatenate([block for _, block in moved])

    def _worst_r_hat(self) -> tuple[float, str]:
        blocks = self.blocks(self._checked)
        with np.errstate(invalid="ignore", divide="ignore"):
            r_hats = {
                site: split_gelman_rubin(np.concatenate([z[site] for z in blocks], axis=1))
                for site in blocks[0]
            }
        return max(
            (np.nan_to_num(r, nan=np.inf).max(initial=1), site) for site, r in r_hats.items()
        )
