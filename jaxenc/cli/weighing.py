"""The hypotheses, and the options of their comparison."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Option

import jaxenc as je
from jaxenc.cli.settings import parse_grid, parse_list
from jaxenc.errors import InputError

LISTED_NAMES = 12


@dataclass(kw_only=True)
class Weighing:
    hypotheses: Annotated[
        list[str] | None,
        Option(
            "--hypothesis",
            "-H",
            metavar="TEXT",
            help="Such as 'g[a] < g[b] < g[c]', in quotes. Repeatable.",
        ),
    ] = None
    names: Annotated[
        list[str] | None,
        Option("--name", metavar="NAME", help="One for each -H, instead of H1, H2, ..."),
    ] = None
    baseline: Annotated[
        Literal["unconstrained", "complement", "none"],
        Option(case_sensitive=False, help="The extra row among the model probabilities."),
    ] = "unconstrained"
    prior_probabilities: Annotated[
        str | None, Option(metavar="P,Q,...", help="One for each row, the baseline last.")
    ] = None
    method: Annotated[
        Literal["auto", "count"],
        Option(help="Take the best estimator, or count as the paper does."),
    ] = "auto"
    precision: Annotated[
        float, Option(help="The standard error of the log Bayes factor to reach.")
    ] = 0.005
    draws: Annotated[
        float | None, Option(metavar="N", help="A fixed number of vectors for each mass, like 1e6.")
    ] = None
    max_draws: Annotated[
        float | None, Option(metavar="N", help="The most vectors to spend on the precision.")
    ] = None
    seed: Annotated[int, Option(help="The same seed gives the same output.")] = 0
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Analyse each of its groups as a data set.")
    ] = None
    sensitivity: Annotated[
        bool, Option("--sensitivity", help="Repeat the comparison over a range of priors.")
    ] = False
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="FIELD=A,B,...", help="The priors for --sensitivity. Repeatable, for a grid."
        ),
    ] = None
    accumulate: Annotated[
        bool, Option("--accumulate", help="Give the evidence after each row or subject.")
    ] = False
    matrix: Annotated[
        bool, Option("--matrix", help="Give the Bayes factors between all the hypotheses.")
    ] = False

    def __post_init__(self) -> None:
        self.sensitivity |= bool(self.vary)
        modes = [
            f"--{m}" for m in ("by", "sensitivity", "accumulate", "matrix") if getattr(self, m)
        ]
        if len(modes) > 1:
            raise InputError(f"{' and '.join(modes)} cannot be combined; run them one at a time.")

    def run(self, model: Any) -> Any:
        hypotheses = self._hypotheses(model)
        odds = self.prior_probabilities
        options = {
            "baseline": None if self.baseline == "none" else self.baseline,
            "method": self.method,
            "precision": self.precision,
            "draws": self.draws,
            "max_draws": self.max_draws,
            "seed": self.seed,
            "prior_probabilities": parse_list("--prior-probabilities", odds) if odds else None,
        }
        if self.sensitivity:
            return je.sensitivity(model, hypotheses, parse_grid(self.vary or []) or None, **options)
        if self.accumulate:
            return je.accumulate(model, hypotheses, **options)
        result = je.compare(model, hypotheses, by=self.by, **options)
        return result.bf_matrix() if self.matrix else result

    def _hypotheses(self, model: Any) -> str | dict[str, str]:
        texts = self.hypotheses
        if not texts:
            more = ", ..." * (len(model.parameters) > LISTED_NAMES)
            raise InputError(
                "Give a hypothesis with -H, in quotes. It can use the names "
                f"{', '.join(model.parameters[:LISTED_NAMES])}{more}; `jaxenc parameters` lists "
                "them with estimates."
            )
        if not all(map(str.strip, texts)):
            raise InputError("One -H is empty. Write its hypothesis, or leave it out.")
        if not self.names:
            return "\n".join(texts)
        if not len(self.names) == len(set(self.names)) == len(texts):
            raise InputError(f"--name is {self.names}; give a different one for each -H.")
        return dict(zip(self.names, texts, strict=True))
