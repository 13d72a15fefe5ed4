"""The commands."""

from typing import Annotated

from typer import Exit, Option, Typer

import jaxenc as je
from jaxenc.cli.demo import demo
from jaxenc.cli.groups import with_groups
from jaxenc.cli.models import MODELS, Source
from jaxenc.cli.output import Output
from jaxenc.cli.studies import plan, study
from jaxenc.cli.weighing import Weighing
from jaxenc.errors import InputError

# Rich's help takes longer to import than all the rest, and would read design[1] as markup.
app = Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
listing = Typer(
    help="List the names for hypotheses, with estimates.",
    rich_markup_mode=None,
    no_args_is_help=True,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"jaxenc {je.__version__}")
        raise Exit


@app.callback()
def jaxenc(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Bayes factors for ordered hypotheses and intraclass correlations. Try `jaxenc demo`."""


def compare(source: Source, weighing: Weighing, output: Output) -> None:
    if weighing.matrix and output.plot:
        raise InputError("--matrix has no plot; leave it out to plot the comparison.")
    output.check(source.data)
    output.show(source.compare(weighing))


def parameters(
    source: Source,
    output: Output,
    hypothesis: Annotated[
        str | None, Option("--hypothesis", "-H", help="Estimate under this hypothesis.")
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same output.")] = 0,
) -> None:
    output.check(source.data)
    model = source.build()
    output.write(model.summary(hypothesis, seed=seed), *model.notices, *model.rows.notices)
    if output.plot:
        je.plot_posterior(model, output.plot, hypotheses=hypothesis, seed=seed)


for name, kind in MODELS.items():
    app.command(name, help=kind.__doc__)(with_groups(compare, source=kind))
    about = f"Of the model of `jaxenc {name}`. --plot draws the priors and posteriors."
    listing.command(name, help=about)(with_groups(parameters, source=kind))
app.add_typer(listing, name="parameters")
for command in (study, plan, demo):
    app.command(command.__name__)(with_groups(command))
