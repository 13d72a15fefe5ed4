"""The smallest sample size at which a Bayes factor passes a threshold often enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from jaxenc.errors import InputError, require_choice, require_number, require_whole
from jaxenc.progress import progress_bar
from jaxenc.reportable import Reportable
from jaxenc.studies.cell import Cell
from jaxenc.studies.run import outline_of, run
from jaxenc.studies.study import Procedure, Source, Study, Values, read_study
from jaxenc.studies.summary import grid_columns, share
from jaxenc.studies.workers import open_executor

FIRST_SIZE = 16


@dataclass(frozen=True, repr=False)
class Plan(Reportable):
    """Sample sizes, one for each cell of the grid.

    Attributes
    ----------
    rows : list of dict
        The grid's columns, the size under `size_column` with its Monte Carlo error, `n_total`,
        `hypothesis`, `against`, and `power` with `power_se`. If the largest size falls short,
        `reached` is false, the size is None, and the power is that largest size's.
    curve : list of dict
        The same for every size that was tried.
    """

    rows: list[Values]
    curve: list[Values]
    size_column: str
    varied: tuple[str, ...]
    threshold: float
    power: float

    @property
    def size(self) -> int | None:
        """The size that is enough in every cell, if there is one."""
        sizes = [row[self.size_column] for row in self.rows]
        return None if None in sizes else max(sizes)

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "varied": list(self.varied), "size": self.size}


def plan_sample_size(
    study: Source,
    *,
    hypothesis: str | None = None,
    threshold: float = 3,
    power: float = 0.8,
    against: str | None = None,
    max_size: int = 10_000,
    replicates: int | None = None,
    executor: Any = None,
    progress: bool = True,
) -> Plan:
    """Search for the smallest size at which P(BF > threshold) reaches `power`.

    Parameters
    ----------
    study : path or mapping
        As for `run_study`. The size (`n_per_group`, `clusters` or a table's `n_total`) is ignored.
    hypothesis : str, optional
        The name of the hypothesis to find evidence for. By default the first that is true in the
        cell, or the baseline if none is.
    against : str, optional
        "unconstrained", "complement" or a hypothesis's name. By default the study's own, but the
        first hypothesis when the evidence is for the baseline.
    max_size, replicates, executor, progress
        The end of the search, and as for `run_study`.
    """
    if not 0 < require_number("power", power) < 1:
        raise InputError(f"power is {power!r}; it must lie between 0 and 1, as 0.8 does.")
    if require_number("threshold", threshold) < 1:
        raise InputError(f"threshold is {threshold!r}; it must be 1 or more.")
    max_size = require_whole("max_size", max_size, least=2)
    described = read_study(study, replicates, planning=True)
    key = described.procedure.design.size_key(described.grid)
    grid = {name: values for name, values in described.grid.items() if name != key}
    described = replace(described, grid=grid)
    cells = list(described.cells())
    procedure = replace(described.procedure, thresholds=(float(threshold),))
    procedure = _against(procedure, against) if against else procedure
    aims = [_aim(procedure, values | {key: FIRST_SIZE}, hypothesis) for values in cells]

    rows: list[Values] = []
    curve: list[Values] = []
    with open_executor(executor) as pool, progress_bar("Planning") as bar:
        for values, (aimed, name) in zip(cells, aims, strict=True):
            measure = partial(_measure, aimed, described.replicates, pool, name, values, key)
            pulse = partial(bar, len(rows) / len(cells)) if progress else lambda: None
            tried = _search(measure, power, max_size, pulse)
            rows.append(_smallest(tried, key, power))
            curve += [tried[size] for size in sorted(tried)]
    return Plan(rows, curve, key, described.varied, threshold, power)


def _against(procedure: Procedure, against: str) -> Procedure:
    options = replace(procedure.options, complements=against == "complement")
    return replace(procedure, against=against, options=options)


def _aim(procedure: Procedure, values: Values, name: str | None) -> tuple[Procedure, str]:
    """Which Bayes factor to plan for. One that more data cannot raise is refused."""
    outline = outline_of(procedure, values)
    names, cell = list(outline.texts), Cell(procedure, values)
    require_choice("hypothesis", name, (None, *names))
    name = name or (outline.true or names)[0]
    if name not in outline.true:
        raise InputError(
            f"{name} is not true in the cell with {grid_columns(values)}, so more data will not "
            "favour it. Change the true values, or plan for a hypothesis that holds."
        )
    if procedure.against == name:
        raise InputError(f"against is {name!r}, the hypothesis itself; name its rival.")
    row = names.index(name)
    if row == len(cell.hypotheses):
        return procedure if procedure.against in names else _against(procedure, names[0]), name
    if procedure.against == "unconstrained" and not cell.hypotheses[row].equalities:
        pilot = cell.evidence(next(cell.blocks(0, 1)))
        log_complexity = pilot.log_complexity[~pilot.failed, row]
        ceiling = -log_complexity.min() if len(log_complexity) else math.inf
        if ceiling <= math.log(procedure.thresholds[0]) + 1e-9:
            raise InputError(
                f"Against the unconstrained model, the Bayes factor of {name} cannot exceed "
                f"{math.exp(ceiling):.3g} at any sample size. Use against='complement'."
            )
    return procedure, name


def _measure(
    procedure: Procedure, replicates: int, pool: Any, name: str, values: Values, key: str, size: int
) -> Values | None:
    """None if the model cannot be fitted to so few data."""
    values = values | {key: size}
    try:
        outline_of(procedure, values)
    except InputError:
        if size < FIRST_SIZE:
            return None
        raise
    study = Study(procedure, {each: [value] for each, value in values.items()}, replicates)
    row = next(row for row in run(study, None, pool).rows if row["hypothesis"] == name)
    # A replicate that failed gave no evidence, so it counts against the power.
    passed = (row[f"bf_above_{procedure.thresholds[0]:g}"] or 0) * (replicates - row["failed"])
    power, error = share(round(passed), replicates)
    return grid_columns(values) | {
        "n_total": row["n_total"],
        "hypothesis": name,
        "against": procedure.against,
        "power": power,
        "power_se": error,
        "failed": row["failed"],
    }


def _search(
    measure: Callable[[int], Values | None], power: float, most: int, pulse: Callable[[], None]
) -> dict[int, Values]:
    """Double the size until it is enough, and then bisect."""
    tried = {}

    def is_enough(size: int) -> bool:
        pulse()
        if found := measure(size):
            tried[size] = found
        return found is not None and found["power"] >= power

    low, high = 1, min(FIRST_SIZE, most)
    while not is_enough(high):
        if high == most:
            return tried
        low, high = high, min(2 * high, most)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return tried


def _smallest(tried: dict[int, Values], key: str, power: float) -> Values:
    if not tried:
        raise InputError("max_size is too small for this model to be fitted at all.")
    enough = [size for size in tried if tried[size]["power"] >= power]
    if not enough:
        return tried[max(tried)] | {key: None, f"{key}_se": None, "n_total": None, "reached": False}
    best = tried[min(enough)]
    # The error of the power, over the slope of the curve between the nearby sizes that were tried.
    near = sorted(size for size in tried if best[key] / 2 <= size <= 2 * best[key])
    rise = tried[near[-1]]["power"] - tried[near[0]]["power"]
    error = best["power_se"] * (near[-1] - near[0]) / rise if rise > 0 else None
    return best | {f"{key}_se": error, "reached": True}
