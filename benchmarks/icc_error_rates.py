"""Error rates of the ICC Bayes factor under the sum and min priors, as tables and curves.

python benchmarks/icc_error_rates.py --out icc-error-rates
"""

import argparse
import time
from pathlib import Path

import polars as pl

import jaxenc as je

CLUSTERS = [5, 10, 20, 50, 100]
CLUSTER_SIZES = [2, 3, 5]
CORRELATIONS = [-0.2, -0.1, 0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9]
LINE_STYLES = {"sum": "-", "min": "--"}


def print_tables(rates: pl.DataFrame) -> None:
    for (size,), part in rates.group_by("cluster_size", maintain_order=True):
        wrong = part.with_columns(pl.col("rho").cast(str)).pivot(
            "rho", index=["clusters", "divergence"], values="error_rate"
        )
        print(f"\nClusters of {size}: the chance of choosing the wrong model, at each rho.")
        print("Add the column for 0.0 to another for the sum of the two error probabilities.\n")
        with pl.Config(
            tbl_formatting="ASCII_MARKDOWN",
            tbl_hide_column_data_types=True,
            tbl_hide_dataframe_shape=True,
            tbl_rows=-1,
            tbl_cols=-1,
            tbl_width_chars=120,
            float_precision=3,
        ):
            print(wrong)
    print(f"\nNo standard error exceeds {rates['error_rate_se'].max():.4f}.")


def draw_curves(rates: pl.DataFrame, path: Path) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    panels = dict(
        zip(CLUSTER_SIZES, figure.subplots(1, len(CLUSTER_SIZES), sharey=True), strict=True)
    )
    curves = rates.group_by("cluster_size", "clusters", "divergence", maintain_order=True)
    for (size, clusters, divergence), curve in curves:
        # As rho tends to 0, the two error probabilities sum to 1.
        total = curve.select(pl.when(pl.col("rho") == 0).then(1.0).otherwise("error_sum"))
        panels[size].plot(
            curve["rho"],
            total.to_series(),
            LINE_STYLES[divergence],
            color=colormaps["viridis"](CLUSTERS.index(clusters) / len(CLUSTERS)),
            label=f"{clusters} clusters, {divergence}",
        )
        panels[size].set(
            title=f"Clusters of {size}", xlabel=r"True $\rho$ under M2", ylim=(0, 1.02)
        )
    first = panels[CLUSTER_SIZES[0]]
    first.set_ylabel("Sum of the two error probabilities")
    figure.legend(*first.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("icc-error-rates"))
    parser.add_argument("--replicates", type=int, default=100_000)
    parser.add_argument("--effective-size", choices=["clusters", "rows"], default="clusters")
    arguments = parser.parse_args()
    grid = {
        "cluster_size": CLUSTER_SIZES,
        "clusters": CLUSTERS,
        "divergence": list(LINE_STYLES),
        "effective_size": arguments.effective_size,
        "rho": CORRELATIONS,
    }
    study = {"model": "icc", "hypotheses": "rho = 0", "seed": 1, "grid": grid}
    started = time.perf_counter()
    result = je.run_study(study, arguments.out, replicates=arguments.replicates)
    seconds = time.perf_counter() - started
    rates = result.to_frame().filter(hypothesis="H1")
    print_tables(rates)
    draw_curves(rates, arguments.out / "curves.png")
    print(f"{result.computed:,} new replicates in {seconds:.1f} s. Results are in {arguments.out}.")


if __name__ == "__main__":
    main()
