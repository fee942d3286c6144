"""``pkvpc fit``."""

import glob
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pkvpc.cli.options import Data, Jobs, Method, print_error, subject_level
from pkvpc.cli.summary import summary_text
from pkvpc.errors import InputError, PkvpcError

if TYPE_CHECKING:
    from pkvpc.run.files import RunFiles


def fit(
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help="A control stream, or several.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The run folder to write (models/run1 for models/run1.mod). "
            "Several models get a folder each within it.",
        ),
    ] = None,
    method: Method = None,
    covariance: Annotated[
        bool | None, typer.Option(help="Run or skip the covariance step, overriding $COVARIANCE.")
    ] = None,
    jobs: Jobs = None,
    nonmem: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Fit with NONMEM, using this nmfe script.")
    ] = None,
    data: Data = None,
) -> None:
    """Estimate each model, write a run folder in NONMEM's formats, and print its summary."""
    from pkvpc.run.patterns import is_pattern

    # A scheduler's request to stop acts as Ctrl-C, so that no temporary copy of the data stays.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options: dict[str, Any] = {"method": method, "covariance": covariance, "jobs": jobs}
    options |= {"data": data, "nonmem": nonmem}
    are_many = len(models) > 1 or is_pattern(models[0])
    paths = [path for given in models for path in _control_streams(given)]
    if output and len({path.stem.casefold() for path in paths}) < len(paths):
        raise typer.BadParameter("two of the models have one name, and would share a folder.")
    failed = False
    for path in paths:
        try:
            _fit_one(path, output / path.stem if output and are_many else output, options)
        except PkvpcError as error:
            print_error(error)
            failed = True
    raise typer.Exit(int(failed))


def _control_streams(given: Path) -> list[Path]:
    """List the files that a pattern matches, and not their copies in earlier fits.

    A plain path is returned alone.
    """
    from pkvpc.run.patterns import is_pattern

    if not is_pattern(given):
        return [given]
    if not (found := sorted(map(Path, glob.glob(str(given))))):  # noqa: PTH207
        raise InputError("No file matches this pattern.", remedy="Check it.", file=given)
    return found


def _fit_one(model: Path, output: Path | None, options: dict[str, Any]) -> None:
    from pkvpc.estimation.fitting.api import fit as make
    from pkvpc.evaluation.summary import summary
    from pkvpc.jobs.progress import announce
    from pkvpc.run.files import find_run
    from pkvpc.settings.load import load_settings

    files = find_run(model)
    subject_level.set(load_settings(files.folder, run=files.name).subject_level)
    output = output or _default_folder(model, files)
    run = make(model, output, **options)
    announce(f"Wrote {output}, made by {run.made_by}.")
    subject_level.set(run.settings.subject_level)
    print(summary_text(summary(run)))
    if run.fit.status != "simulation":
        run.require_estimates()


def _default_folder(model: Path, files: "RunFiles") -> Path:
    """The folder of the stream's name beside it, where the other commands look for its output."""
    if not (files.control and model.suffix and model.is_file() and model.samefile(files.control)):
        cause = "This is not a control stream with a suffix, so its fit has no folder by default."
    elif files.listing and files.folder == files.control.parent:
        cause = f"This model already has output beside it, in {files.listing.name}."
    else:
        return model.with_suffix("")
    raise InputError(cause, remedy="Name a folder for the new fit with `-o`.", file=model)
