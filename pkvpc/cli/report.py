"""``pkvpc report``, ``pkvpc demo``, ``pkvpc init`` and ``pkvpc quarto``."""

import json
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from pkvpc.cli.options import (
    DEFAULT_FORMATS,
    RUN_HELP,
    Config,
    Data,
    Formats,
    Jobs,
    Parameters,
    Scheduler,
    assignments,
    print_error,
)
from pkvpc.jobs.progress import announce
from pkvpc.reporting import report as reporting
from pkvpc.reporting import scaffold


def report(
    runs: Annotated[list[Path] | None, typer.Argument(metavar="RUN...", help=RUN_HELP)] = None,
    template: Annotated[
        str | None,
        typer.Option(
            "--template",
            "-t",
            metavar="NAME",
            help="evaluation (the default), data, diagnostics, analysis, vpc, comparison, "
            "or a .qmd.",
        ),
    ] = None,
    to: Annotated[
        list[str] | None,
        typer.Option(
            "--to",
            metavar="html,pdf,docx,pptx",
            help="The formats to make (html,pdf; for diagnostics and data, html).",
            show_default=False,
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The folder to write (RUN-TEMPLATE, or for several runs pkvpc-reports).",
        ),
    ] = None,
    data: Data = None,
    obs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Observations, for -t vpc without a run.")
    ] = None,
    sim: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Simulations, if they are not next to the run."),
    ] = None,
    config: Config = None,
    parameters: Parameters = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Annotated[
        bool, typer.Option("--force", help="Make the report even if it is up to date.")
    ] = False,
) -> None:
    """Make the report of a run, and print the path of each document.

    Several runs, or a pattern such as 'models/*.mod', get a report each and a page with their log.
    Only new or changed runs are rendered again. With -t analysis or -t comparison, they get one
    report together. A CSV file in place of a run gets a check of its data.
    """
    from pkvpc.jobs.workers import available_cores
    from pkvpc.rendering.runner import started_early

    template = template or reporting.default_template(runs or [])
    if not (runs := runs or []) and not (obs and sim) and not template.endswith(".qmd"):
        raise typer.BadParameter("give RUN, or else -t vpc with --obs and --sim.")
    options: dict[str, Any] = {
        "template": template,
        "to": ",".join(to or ()),
        "output": output,
        "data": data,
    }
    options |= {"config": config, "settings": assignments(parameters), "jobs": jobs, "force": force}
    has_spare_core = (jobs or available_cores()) > 1 and not template.endswith(".qmd")
    with started_early() if has_spare_core else nullcontext():
        _make_reports(runs, obs, sim, scheduler, options)


def _make_reports(
    runs: list[Path],
    obs: Path | None,
    sim: Path | None,
    scheduler: str | None,
    options: dict[str, Any],
) -> None:
    from pkvpc.rendering.template import read_template
    from pkvpc.reporting import batch
    from pkvpc.run.patterns import is_pattern

    template = options["template"]
    are_many = runs[1:] or scheduler or any(map(is_pattern, runs))
    if not are_many or "runs" in read_template(reporting.find_template(template)).parameters:
        print(*reporting.report(runs, obs=obs, sim=sim, **options), sep="\n")
        return
    if obs or sim:
        raise typer.BadParameter("--obs and --sim belong to one run.")
    made = batch.report_all(runs, scheduler=scheduler, **options)
    print(*(path for paths in made.documents.values() for path in paths), made.index, sep="\n")
    for error in made.failed.values():
        print_error(error)
    raise typer.Exit(1 if made.failed else 0)


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ] = Path(scaffold.DEMO_FOLDER),
    to: Formats = DEFAULT_FORMATS,
) -> None:
    """Fit a model to an example study of 120 subjects, and make its evaluation report."""
    print(*scaffold.demo(output, to=to), sep="\n")


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The project's folder.")] = Path(),
) -> None:
    """Create a Quarto project with an analysis report in chapters. Existing files are kept."""
    written = (folder / path.relative_to(folder).parts[0] for path in scaffold.init(folder))
    for entry in dict.fromkeys(written):
        print(entry)
    announce(f"To make the report, run `pkvpc quarto render` in {folder.absolute()}.")


def quarto(context: typer.Context) -> None:
    """Run the Quarto that pkvpc uses, as in `pkvpc quarto render`."""
    from pkvpc.rendering.quarto import run_quarto

    raise typer.Exit(run_quarto(context.args))


def quarto_engine() -> None:
    """Answer a request from the engine in pkvpc's Quarto extension. Both are JSON."""
    from pkvpc.reporting.quarto_engine import answer

    with redirect_stdout(sys.stderr):
        answered = answer(json.load(sys.stdin.buffer))
    print(json.dumps(answered))
