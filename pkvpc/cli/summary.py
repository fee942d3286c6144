"""``pkvpc summary``."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pkvpc.cli.options import RUN_HELP, Config, Data, Parameters, load_run, print_error
from pkvpc.cli.text import aligned, printable, search_text
from pkvpc.errors import PkvpcError

if TYPE_CHECKING:
    from pkvpc.evaluation.summary import Summary


def summary(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help=RUN_HELP)],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per run.")] = False,
    data: Data = None,
    config: Config = None,
    parameters: Parameters = None,
) -> None:
    """Print each run's status, parameter estimates and flags for possible problems."""
    from pkvpc.evaluation.summary import summary as summarise
    from pkvpc.run.patterns import expand_pattern

    failed = False
    for run in (each for given in runs for each in expand_pattern(given)):
        try:
            result = summarise(load_run(run, data, config, parameters))
        except PkvpcError as error:
            print_error(error)
            failed = True
        else:
            print(
                json.dumps(result.as_dict(), allow_nan=False) if as_json else summary_text(result)
            )
    raise typer.Exit(int(failed))


def summary_text(result: Summary) -> str:
    """Format a run's summary for the terminal."""
    from pkvpc.tables.parameters import parameters

    facts = {
        "State": result.status,
        "Subjects": result.n_subjects,
        "Observations": result.n_observations,
        "Chains": ", ".join(result.chains) or None,
        "Minimisation": result.minimization,
        "Covariance step": result.covariance_step,
        "OFV": None if result.ofv is None else f"{result.ofv:.3f} {result.ofv_note}".strip(),
    }
    lines = [f"  {name:<16} {value}" for name, value in facts.items() if value is not None]
    parts = ["\n".join([f"Run {result.run}", *lines]), result.message]
    if len(result.parameters):
        table = parameters(result.parameters, result.resampled)
        if result.chains:
            parts.append("Posterior medians, with 95% credible intervals (CI):")
        parts.append(aligned(table.drop(columns="Description", errors="ignore")))
    parts += map(search_text, result.searches)
    flags = [f"  - {flag}" for flag in result.flags]
    parts.append("\n".join(["Flags", *flags]) if flags else "No flags.")
    return printable(parts) + "\n"
