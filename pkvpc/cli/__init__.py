"""The command line. Each command imports what it needs only when it runs, to start quickly."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from pkvpc.cli.doctor import doctor
from pkvpc.cli.engine import predict, simulate, verify
from pkvpc.cli.fit import fit
from pkvpc.cli.nca import nca
from pkvpc.cli.options import print_error, subject_level
from pkvpc.cli.package import package
from pkvpc.cli.refits import bootstrap, covariates, influence, profile, sir
from pkvpc.cli.report import demo, init, quarto, quarto_engine, report
from pkvpc.cli.response import exposure_response
from pkvpc.cli.startup import app_for_command
from pkvpc.cli.summary import summary
from pkvpc.cli.trial import trial
from pkvpc.cli.vpc import vpc
from pkvpc.errors import PkvpcError
from pkvpc.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_SET_UP = "Set up"
_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Report": (report, summary, vpc, package),
    "Estimate": (fit, covariates, bootstrap, sir, profile, influence),
    "Simulate and describe exposure": (trial, simulate, predict, verify, nca, exposure_response),
    _SET_UP: (demo, init, doctor),
}
for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.command(
    rich_help_panel=_SET_UP,
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(quarto)
app.command(hidden=True)(quarto_engine)


def _print_version(requested: bool) -> None:
    if requested:
        print(f"pkvpc {__version__}")
        raise typer.Exit


@app.callback()
def _pkvpc(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Population analysis reports from NONMEM runs, with fits, bootstraps and simulations.

    Start with `pkvpc report RUN`, or with `pkvpc demo` if you have no run at hand.
    """


def main(arguments: list[str] | None = None) -> None:
    """Run the ``pkvpc`` command. A `PkvpcError` is printed as one message, with exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would write to a file or a pipe in a code page, which lacks ω and the minus sign.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    words = sys.argv[1:] if arguments is None else arguments
    subject_level.set(True)
    try:
        # On Windows, Typer expands even quoted wildcards, and these must see their patterns.
        expands = words[:1] not in (["report"], ["fit"])
        app_for_command(app, words)(arguments, prog_name="pkvpc", windows_expand_args=expands)
    except PkvpcError as error:
        print_error(error)
        raise SystemExit(1) from None
