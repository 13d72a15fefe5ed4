"""For each model: the arguments and options that describe it, and how they build it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from typer import Argument, Option

import jaxenc as je
from jaxenc.cli.settings import parse_prior
from jaxenc.cli.weighing import Weighing
from jaxenc.errors import InputError


@dataclass(kw_only=True)
class Source(ABC):
    """A subclass's docstring is its command's help."""

    data: Annotated[str, Argument(help="A CSV, TSV, Excel, Parquet, SPSS or Stata file.")]
    formula: Annotated[str, Argument(help="The outcome and its predictors, in quotes.")]
    prior: Annotated[
        list[str] | None,
        Option(
            metavar="FIELD=VALUE",
            help="Set a field of the prior: variance=11.8, mean.Intercept=68.6 (by term) or "
            "'random_scale=[[1,0],[0,1]]'. Repeatable; unset fields take their defaults.",
        ),
    ] = None
    encoding: Annotated[
        str | None, Option(help="Of a text file that is not UTF-8, such as cp1252.")
    ] = None
    sheet: Annotated[str | None, Option(help="Of a workbook, by name or number from 1.")] = None
    decimal: Annotated[
        Literal[".", ","] | None, Option(help="The decimal mark, if the file leaves it in doubt.")
    ] = None

    @abstractmethod
    def build(self) -> Any: ...

    def compare(self, weighing: Weighing) -> Any:
        return weighing.run(self.build())

    def read(self, *columns: str) -> Any:
        from jaxenc.data.formula import parse_formula

        formula = parse_formula(self.formula)
        wanted = filter(None, [formula.outcome, *formula.predictors, *columns])
        options = {"encoding": self.encoding, "sheet": self.sheet, "decimal": self.decimal}
        return je.read(self.data, columns=wanted, **options)

    def prior_of(self, *kinds: type) -> Any:
        return parse_prior(self.prior or [], *kinds)


@dataclass(kw_only=True)
class Anova(Source):
    """Compare hypotheses on the means of groups.

    FORMULA is like "sales ~ design" or "y ~ a * b". The prior has mean, variance, df and scale; or
    lower and upper, for means that are uniform on a bounded scale.
    """

    variances: Annotated[
        Literal["equal", "separate"], Option(help="One variance, or one for each group.")
    ] = "equal"

    def build(self) -> Any:
        data, prior = self.read(), self.prior_of(je.NormalPrior, je.UniformPrior)
        return je.Anova(data, self.formula, prior, variances=self.variances)


@dataclass(kw_only=True)
class Table(Source):
    """Compare hypotheses on a contingency table.

    FORMULA is like "count ~ a + b", or "~ a + b" for one row per case. The prior has a
    concentration.
    """

    unlisted: Annotated[
        Literal["zero", "impossible"], Option(help="What a cell is if no row names it.")
    ] = "zero"

    def build(self) -> Any:
        data, prior = self.read(), self.prior_of(je.DirichletPrior)
        return je.Table(data, self.formula, prior, unlisted=self.unlisted)


@dataclass(kw_only=True)
class Linear(Source):
    """Compare hypotheses on a regression or ANCOVA.

    FORMULA is like "y ~ group + x1 + x2". The prior has mean, variance, df and scale.
    """

    standardize: Annotated[bool, Option("--standardize", help="Standardise the slopes.")] = False

    def build(self) -> Any:
        data, prior = self.read(), self.prior_of(je.NormalPrior)
        return je.Linear(data, self.formula, prior, standardize=self.standardize)


@dataclass(kw_only=True)
class Multilevel(Source):
    """Compare hypotheses on a mixed model's fixed effects.

    FORMULA is like "y ~ t:treat + (1 + t | subject)". The prior has mean, variance, df, scale,
    random_df and random_scale.
    """

    def build(self) -> Any:
        return je.Multilevel(self.read(), self.formula, self.prior_of(je.MultilevelPrior))


@dataclass(kw_only=True)
class Intraclass(Source):
    """Test an intraclass correlation, and estimate it.

    FORMULA is like "distance ~ age + Sex", or "score ~ 1". The hypothesis is "rho = 0" unless -H
    is given. The prior has divergence (sum or min) and effective_size (clusters or rows).
    """

    formula: Annotated[
        str,
        Argument(
            show_default=False,
            help="Optional with --wide; 'value ~ column' gives each rater a mean.",
        ),
    ] = ""
    cluster: Annotated[
        str | None, Option(metavar="COLUMN", help="Says which rows belong together.")
    ] = None
    wide: Annotated[
        str | None,
        Option(
            metavar="A,B,C", help="The raters' columns, for data with one row for each cluster."
        ),
    ] = None

    def build(self) -> Any:
        if self.cluster and not self.wide:
            if not self.formula:
                raise InputError("--cluster needs a formula after the file, such as 'score ~ 1'.")
            data, prior = self.read(self.cluster), self.prior_of(je.DivergencePrior)
            return je.Intraclass(data, self.formula, self.cluster, prior)
        if self.wide and not self.cluster:
            self.formula = self.formula or "value ~ 1"
            raters = [name.strip() for name in self.wide.split(",")]
            data, prior = self.read(*raters), self.prior_of(je.DivergencePrior)
            return je.Intraclass.from_wide(data, raters, self.formula, prior)
        raise InputError(
            "Give either --cluster COLUMN, for data with a row for each measurement, or "
            "--wide A,B,C, for data with a row for each cluster."
        )

    def compare(self, weighing: Weighing) -> Any:
        model = self.build()
        weighing = replace(weighing, hypotheses=weighing.hypotheses or ["rho = 0"])
        return weighing.run(model)


MODELS: dict[str, type[Source]] = {
    "anova": Anova,
    "table": Table,
    "linear": Linear,
    "multilevel": Multilevel,
    "icc": Intraclass,
}
