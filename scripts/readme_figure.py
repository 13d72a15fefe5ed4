"""Draw docs/cereal.png, the figure in the README."""

from pathlib import Path

import jaxenc as je

ROOT = Path(__file__).parent.parent

model = je.Anova(ROOT / "jaxenc" / "datasets" / "cereal.csv", "sales ~ design")
hypotheses = [
    "design[1] < design[2] < design[3] < design[4]",
    "design[1] = design[2] < design[3] < design[4]",
    "design[1] < design[3] < design[2] < design[4]",
]
je.compare(model, hypotheses).plot(ROOT / "docs" / "cereal.png")
