"""``pkvpc report``, ``pkvpc demo`` and ``pkvpc quarto``."""

from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import typer

from pkvpc import reporting
from pkvpc.cli.options import RUN_HELP, Config, Data, Parameters, assignments

Formats = Annotated[str, typer.Option("--to", metavar="html,pdf,docx", help="The formats to make.")]
_DEFAULT_FORMATS = ",".join(reporting.DEFAULT_FORMATS)


def report(
    runs: Annotated[list[Path] | None, typer.Argument(metavar="RUN...", help=RUN_HELP)] = None,
    template: Annotated[
        str,
        typer.Option("--template", "-t", metavar="NAME", help="evaluation, vpc, or your own .qmd."),
    ] = "evaluation",
    to: Formats = _DEFAULT_FORMATS,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The folder to write (RUN-TEMPLATE). Several runs get one each inside it.",
        ),
    ] = None,
    data: Data = None,
    obs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Observations, for -t vpc without a run.")
    ] = None,
    sim: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Simulations that are not beside the run.")
    ] = None,
    config: Config = None,
    parameters: Parameters = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Processes to use.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Make it anew, though up to date.")
    ] = False,
) -> None:
    """Make a run's report, and print the path of each document."""
    from pkvpc.run.files import find_run

    if not runs and not (obs and sim):
        raise typer.BadParameter("give RUN, or else -t vpc with --obs and --sim.")
    folders: list[Path | None] = [output]
    if runs and len(runs) > 1:
        names = [reporting.document_name(find_run(run).name, template) for run in runs]
        if len(set(names)) < len(names):
            raise typer.BadParameter("two runs have one name; report each with its own -o.")
        folders = [Path(output or "", name) for name in names]
    for run, folder in zip_longest(runs or [], folders):
        documents = reporting.report(
            run,
            template=template,
            to=to,
            output=folder,
            data=data,
            obs=obs,
            sim=sim,
            config=config,
            settings=assignments(parameters),
            jobs=jobs,
            force=force,
        )
        print(*documents, sep="\n")


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ] = Path(reporting.DEMO_FOLDER),
    to: Formats = _DEFAULT_FORMATS,
) -> None:
    """Make the VPC report of an embedded study: two cohorts of 20, given 1 or 3 mg/kg."""
    print(*reporting.demo(output, to=to), sep="\n")


def quarto(context: typer.Context) -> None:
    """Run the Quarto that pkvpc uses, as in `pkvpc quarto render`."""
    from pkvpc.rendering.quarto import run_quarto

    raise typer.Exit(run_quarto(context.args))
