"""The arguments and options that several commands share."""

from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pkvpc.errors import PkvpcError
from pkvpc.redaction import redact_error
from pkvpc.reporting import report

if TYPE_CHECKING:
    from pkvpc.run.run import Run

#: The setting ``subject_level`` of the run or files that the command is working on.
subject_level = ContextVar("subject_level", default=True)

RUN_HELP = "A run folder, a control stream or a listing."
DEFAULT_FORMATS = ",".join(report.DEFAULT_FORMATS)

RunPath = Annotated[Path, typer.Argument(metavar="RUN", help=RUN_HELP)]
Formats = Annotated[str, typer.Option("--to", metavar="html,pdf,docx", help="The formats to make.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, metavar="N", help="The number of cores to use (all)."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler, not locally.")
]
Method = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="fo, foce, focei, laplace, laplacei, its, imp, impmap or saem, for every $ESTIMATION.",
    ),
]
Data = Annotated[
    Path | None, typer.Option("--data", metavar="FILE", help="The data set, if it has moved.")
]
Config = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="A settings file; overrides pkvpc.yml."),
]
Parameters = Annotated[
    list[str] | None,
    typer.Option(
        "--parameter",
        "-P",
        metavar="KEY=VALUE",
        help="One setting, such as vpc.pi=80; overrides the files. May be repeated.",
    ),
]


def assignments(parameters: list[str] | None, option: str = "-P") -> dict[str, str]:
    """Parse the ``KEY=VALUE`` arguments of a repeated option into a dictionary."""
    pairs = [parameter.partition("=") for parameter in parameters or []]
    for key, sign, _ in pairs:
        if not (key and sign):
            raise typer.BadParameter(f"write KEY=VALUE, not `{key}`.", param_hint=option)
    return {key.strip(): value for key, _, value in pairs}


def load_run(
    path: Path, data: Path | None, config: Path | None, parameters: list[str] | None
) -> "Run":
    """Load the run that the arguments name, and apply its ``subject_level`` to error messages."""
    from pkvpc.run.run import load

    run = load(path, data=data, config=config, settings=assignments(parameters))
    subject_level.set(run.settings.subject_level)
    return run


def print_error(error: PkvpcError) -> None:
    """Print an error on standard error, without subjects' data if the settings forbid them."""
    if not subject_level.get():
        error = redact_error(error)
    typer.echo(f"pkvpc: {error}", err=True)
