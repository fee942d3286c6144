"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from pkvpc import reporting
from pkvpc.errors import PkvpcError

RUN_HELP = "A run folder, a control stream or a listing."
DEFAULT_FORMATS = ",".join(reporting.DEFAULT_FORMATS)

RunPath = Annotated[Path, typer.Argument(metavar="RUN", help=RUN_HELP)]
Formats = Annotated[str, typer.Option("--to", metavar="html,pdf,docx", help="The formats to make.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Cores to use (all).")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, in place of processes.")
]
Method = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="fo, foce, focei, laplace or laplacei, in place of every $ESTIMATION."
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
    """The ``KEY=VALUE`` arguments of a repeated `option` as a mapping."""
    pairs = [parameter.partition("=") for parameter in parameters or []]
    for key, sign, _ in pairs:
        if not (key and sign):
            raise typer.BadParameter(f"write KEY=VALUE, not `{key}`.", param_hint=option)
    return {key.strip(): value for key, _, value in pairs}


def complain(error: PkvpcError) -> None:
    """Print the one message for input that cannot be used."""
    typer.echo(f"pkvpc: {error}", err=True)
