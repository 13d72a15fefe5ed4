"""Worked examples on the data that come with jaxenc."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from jaxenc.cli.models import MODELS
from jaxenc.cli.output import Output
from jaxenc.cli.weighing import Weighing

DATASETS = Path(__file__).parent.parent / "datasets"

# The command, what the data are, the model's arguments, and the hypotheses.
EXAMPLES: dict[str, tuple[str, str, dict, list[str]]] = {
    "cereal": (
        "anova",
        "Sales of a cereal in four package designs (Klugkist, Kato and Hoijtink 2005).",
        {"formula": "sales ~ design"},
        [
            "design[1] < design[2] < design[3] < design[4]",
            "design[1] < design[3] < design[2] < design[4]",
            "design[3] < design[4] < design[1] < design[2]",
        ],
    ),
    "substance": (
        "table",
        "Use of three substances by high-school seniors (Agresti 2002).",
        {"formula": "count ~ alcohol + cigarette + marijuana"},
        [
            "OR(alcohol, marijuana) > (OR(alcohol, cigarette), OR(cigarette, marijuana))",
            "OR(cigarette, marijuana) > (OR(alcohol, cigarette), OR(alcohol, marijuana))",
        ],
    ),
    "orthodont": (
        "multilevel",
        "Growth of the jaw in children from 8 to 14 (Potthoff and Roy 1964).",
        {"formula": "distance ~ Sex * age + (1 + age | Subject)"},
        ["age:Sex[Male] > age:Sex[Female]", "age:Sex[Male] = age:Sex[Female]"],
    ),
    "dyestuff": (
        "icc",
        "Yield of dye in samples from six batches (Davies and Goldsmith 1972).",
        {"formula": "Yield ~ 1", "cluster": "Batch"},
        ["rho = 0"],
    ),
}


def demo(
    output: Output,
    example: Annotated[
        Literal["cereal", "substance", "orthodont", "dyestuff"],
        Argument(help="An ANOVA, a table, a multilevel model or an intraclass correlation."),
    ] = "cereal",
) -> None:
    """Run an example on data that come with jaxenc."""
    command, story, arguments, hypotheses = EXAMPLES[example]
    data = str(DATASETS / f"{example}.csv")
    output.check(data)
    words = ["jaxenc", command, data]
    for name, value in arguments.items():
        words += [value] if name == "formula" else [f"--{name}", value]
    words += [word for hypothesis in hypotheses for word in ("-H", hypothesis)]
    print(f"{story} This is what runs:\n\n{shlex.join(words)}\n", file=sys.stderr)
    source = MODELS[command](data=data, **arguments)
    output.show(source.compare(Weighing(hypotheses=hypotheses)))
