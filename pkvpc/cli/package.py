"""``pkvpc package``."""

from pathlib import Path
from typing import Annotated

import typer

from pkvpc.cli.options import RUN_HELP, Config, Data, Parameters, assignments


def package(
    runs: Annotated[list[Path] | None, typer.Argument(metavar="RUN...", help=RUN_HELP)] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ] = None,
    template: Annotated[
        str,
        typer.Option("--template", "-t", metavar="NAME", help="The template of the report."),
    ] = "evaluation",
    data: Data = None,
    sim: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The simulations that the report was given.")
    ] = None,
    config: Config = None,
    parameters: Parameters = None,
    include: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A further file, such as a script. May be repeated."),
    ] = None,
    check: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Check this package, and write nothing.")
    ] = None,
    run_template: Annotated[
        bool, typer.Option("--run-template", help="Let --check run the package's own template.")
    ] = False,
    unpack: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Copy this package to -o under its files' working names."),
    ] = None,
) -> None:
    """Write the data sets, programs, define file and reviewer's guide that go with a report.

    Give the runs and options with which the report was made.
    """
    building = runs or data or sim or config or parameters or include or template != "evaluation"
    if (check or unpack) and (building or (check and (unpack or output))):
        raise typer.BadParameter("--check and --unpack take a package, and no runs or settings.")
    if check:
        from pkvpc.submission.check import check_package

        result = check_package(check, run_template=run_template)
        verdict = "The package passed." if result.passed else "The package failed."
        print(*result.verified, *result.faults, verdict, sep="\n")
        raise typer.Exit(0 if result.passed else 1)
    if not output or not (unpack or runs or template.endswith(".qmd")):
        raise typer.BadParameter("give RUN and -o DIR, or --check DIR, or --unpack DIR and -o DIR.")
    if unpack:
        from pkvpc.submission import check as checking

        checking.unpack(unpack, output)
        print(output)
        return
    from pkvpc.submission import build

    options = {"data": data, "sim": sim, "config": config}
    given = assignments(parameters)
    print(
        build.package(
            runs,
            output,
            template=template,
            settings=given,
            include=include or (),
            **options,
        )
    )
