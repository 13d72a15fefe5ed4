"""Tables 2, 4 and 5 of Klugkist, Kato & Hoijtink (2005), beside the printed values.

python scripts/paper_tables.py [--rats rats.csv] [--method count]

The rat data (Verbeke & Lesaffre 1999) are not shipped. Their file needs the columns `response`,
`rat`, `treat` (con, low, hig) and `t`, which is ln(1 + (age - 45)/10).
"""

import argparse
import json
from pathlib import Path

import jaxenc as je

ROOT = Path(__file__).resolve().parent.parent
MODELS = {
    "cereal": (je.Anova, je.NormalPrior),
    "substance": (je.Table, je.DirichletPrior),
    "rats": (je.Multilevel, je.MultilevelPrior),
}


def print_table(name: str, case: dict, data: Path, method: str) -> None:
    model, prior = MODELS[name]
    print(f"\nTable {case['table']}: posterior model probabilities for the {name} data")
    for number, text in enumerate(case["hypotheses"], 1):
        print(f"  H{number}: {text}")
    for row in case["rows"]:
        fitted = model(data, case["formula"], prior(**row["prior"]))
        result = je.compare(fitted, case["hypotheses"], baseline=case["baseline"], method=method)
        print(f"\n  {json.dumps(row['prior'])}\n      jaxenc   error  printed")
        for got, printed in zip(result, row["printed"], strict=True):
            print(f"  {got.name}  {got.probability:.4f}  {got.probability_se:.4f}   {printed:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rats", type=Path, help="the rat data, for Table 5")
    parser.add_argument("--method", default="auto", choices=["auto", "count"])
    arguments = parser.parse_args()
    for name, case in json.loads((ROOT / "tests/reference/paper.json").read_text()).items():
        data = arguments.rats if name == "rats" else ROOT / "jaxenc/datasets" / case["data"]
        if data is None:
            print(f"\nTable {case['table']} is skipped: give the rat data with --rats.")
        else:
            print_table(name, case, data, arguments.method)


if __name__ == "__main__":
    main()
