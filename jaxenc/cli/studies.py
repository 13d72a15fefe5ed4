"""The commands that simulate: studies, and plans for the sample size."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxenc as je
from jaxenc.cli.output import Output


@dataclass(kw_only=True)
class Simulation:
    file: Annotated[str, Argument(help="The study, as a TOML file.")]
    replicates: Annotated[
        float | None, Option(metavar="N", help="In each cell, instead of the file's number.")
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
    ] = None
    quiet: Annotated[bool, Option("--quiet", help="Show no progress.")] = False

    @property
    def options(self) -> dict:
        return {
            "replicates": self.replicates,
            "executor": self.scheduler,
            "progress": not self.quiet,
        }


def study(
    simulation: Simulation,
    output: Output,
    out: Annotated[
        Path | None,
        Option(
            metavar="FOLDER", help="For summary.csv and finished work, from which a rerun resumes."
        ),
    ] = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Do only the i-th of n parts, counting from 1.")
    ] = None,
    save_replicates: Annotated[
        bool, Option("--save-replicates", help="Also write replicates.parquet.")
    ] = False,
    chunk_size: Annotated[
        int | None, Option(metavar="N", help="Replicates in a chunk; it changes no result.")
    ] = None,
) -> None:
    """Simulate error rates and power over a grid."""
    from jaxenc.studies.folder import OWN_FILES

    output.check(simulation.file, *(out / name for name in OWN_FILES if out), new_folder=out)
    result = je.run_study(
        simulation.file,
        out,
        shard=shard,
        save_replicates=save_replicates,
        chunk_size=chunk_size,
        **simulation.options,
    )
    # In a job array, the shard that finishes last draws the figure.
    (output.show if result.complete else output.write)(result)


def plan(
    simulation: Simulation,
    output: Output,
    threshold: Annotated[float, Option(help="The Bayes factor to exceed.")] = 3,
    power: Annotated[float, Option(help="How often to exceed it.")] = 0.8,
    hypothesis: Annotated[
        str | None,
        Option(metavar="NAME", help="The one to find evidence for; by default the first true one."),
    ] = None,
    against: Annotated[
        str | None, Option(metavar="NAME", help="unconstrained, complement or a hypothesis's name.")
    ] = None,
    max_size: Annotated[int, Option(metavar="N", help="Where the search ends.")] = 10_000,
) -> None:
    """Find the smallest sample size that has enough power."""
    output.check(simulation.file)
    result = je.plan_sample_size(
        simulation.file,
        hypothesis=hypothesis,
        threshold=threshold,
        power=power,
        against=against,
        max_size=max_size,
        **simulation.options,
    )
    output.show(result)
