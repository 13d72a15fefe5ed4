"""Waiting for an answer.

A command is timed whole: cold with an empty cache folder, warm when run again. For another
hypothesis, the model has answered one already, and cold is the new one, compiling included.
"""

import sys
from functools import partial

import jaxenc as je
from benchmarks import commands
from benchmarks.harness import Bench, Cases
from benchmarks.inputs import CEREAL, SUBSTANCE, Job, growth
from benchmarks.report import number

ONE_ADDITION = [sys.executable, "-c", "import jax.numpy as jnp; print(jnp.ones(()) + 1)"]


def cereal_command(bench: Bench) -> None:
    command = commands.command_for(CEREAL, CEREAL.data)
    rounds = [
        (*commands.first_and_again(command), commands.run(ONE_ADDITION, cache=""))
        for _ in range(1 if bench.quick else 3)
    ]
    first, again, floor = map(commands.median, zip(*rounds, strict=True))
    peer = f"Python and one JAX addition, {number(floor.seconds)} s"
    rows = (
        bench.add("first", cold=first.seconds, cold_cpu=first.cpu_seconds, most=2.5),
        bench.add("again", warm=again.seconds, warm_cpu=again.cpu_seconds, most=1.6),
    )
    for row, run in zip(rows, (first, again), strict=True):
        row.figure, row.unit = run.seconds / floor.seconds, "x as long"
        row.megabytes, row.peer = run.megabytes, peer


def help_command(bench: Bench) -> None:
    run = commands.median([commands.run([*commands.JAXENC, "--help"], cache="") for _ in range(5)])
    bench.add(warm=run.seconds, megabytes=run.megabytes, figure=run.seconds, unit="s", most=0.3)


def another(job: Job, hypothesis: str, bench: Bench) -> None:
    model = job.build()
    je.compare(model, job.hypotheses[0])
    row, answers = bench.time(
        lambda seed: je.compare(model, hypothesis, seed=seed), unit="s", most=0.5
    )
    row.figure = row.cold
    row.describe(answers[0])


CASES: Cases = {
    "command/cereal": cereal_command,
    "command/help": help_command,
    "another/order": partial(another, CEREAL, "design[4] > design[3] > (design[1], design[2])"),
    "another/contrast": partial(
        another, CEREAL, "design[4] - design[3] > design[3] - (design[1] + design[2])/2 > 0"
    ),
    "another/nonlinear": partial(another, CEREAL, "design[1]*design[4] > design[2]*design[3]"),
    "another/odds-ratio": partial(
        another, SUBSTANCE, "OR(alcohol, marijuana) > OR(alcohol, cigarette)"
    ),
    "another/multilevel": partial(another, growth(50), "t:g[3] > (t:g[1], t:g[2]) & x > 0"),
    "another/far-complement": partial(another, SUBSTANCE, SUBSTANCE.hypotheses[1]),
    "another/multilevel-product": partial(another, growth(50), "t:g[1]*t:g[3] > t:g[2]*t:g[2]"),
}
