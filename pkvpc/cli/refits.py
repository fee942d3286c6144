"""The commands that refit a run: bootstrap, sir, profile, influence and covariates."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pkvpc.cli.options import assignments
from pkvpc.cli.refit_options import Fitting, refit_command
from pkvpc.cli.text import aligned, printable, search_text
from pkvpc.formatting import sentences

_KEEPING = {"near a boundary": "keep_boundary", "terminated": "keep_terminated"}
Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The folder of the results.")
]

if TYPE_CHECKING:
    from pkvpc.run.run import Run


@refit_command
def bootstrap(
    loaded: "Run",
    fitting: Fitting,
    output: Output,
    n: Annotated[int, typer.Option("-n", min=1, help="The number of bootstrap samples.")] = 1000,
    stratify: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Resample within its values. May be repeated."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The random seed for resampling.")] = 1,
) -> None:
    """Bootstrap a run: refit its model to data sets of subjects drawn with replacement.

    If the job is interrupted, the same command resumes it.
    """
    from pkvpc.evaluation.resampled_precision import findings
    from pkvpc.refits.bootstrap import bootstrap as make
    from pkvpc.tables.resampling import intervals, outcomes

    result = make(
        loaded,
        n=n,
        output=output,
        stratify=stratify or (),
        seed=seed,
        **fitting,
    )
    heading = f"Bootstrap of {loaded.title} by pkvpc ({result.resamples.method})"
    tables = [aligned(outcomes(result)), aligned(intervals(result))]
    left_out = [
        f"-P bootstrap.{setting}=true"
        for status, setting in _KEEPING.items()
        if result.counts[status] and status not in result.kept
    ]
    advice = sentences(
        "To add samples, give the same command with a larger -n." if result.shortfall else "",
        f"To count the fits that were left out, add {' '.join(left_out)}, here and in the report. "
        "That needs no new fits."
        if left_out
        else "",
    )
    print(printable([heading, *tables, result.shortfall, *findings(loaded, result), advice]))


@refit_command
def sir(
    loaded: "Run",
    fitting: Fitting,
    output: Output,
    n: Annotated[int, typer.Option("-n", min=1, help="The samples in each iteration.")] = 1000,
    iterations: Annotated[
        int | None,
        typer.Option(min=1, help="By default 5, and up to 20 while the samples are too uneven."),
    ] = None,
    resamples: Annotated[int, typer.Option(min=1, help="The number of resamples.")] = 2000,
    seed: Annotated[int, typer.Option(min=0, help="The random seed for sampling.")] = 1,
) -> None:
    """Find a run's parameter uncertainty by sampling importance resampling (SIR).

    It needs no covariance step. If the job is interrupted, the same command resumes it.
    """
    from pkvpc.evaluation.resampled_precision import findings
    from pkvpc.refits.sir import sir as make
    from pkvpc.tables.resampling import intervals, sir_iterations

    result = make(
        loaded,
        n=n,
        iterations=iterations,
        resamples=resamples,
        output=output,
        seed=seed,
        **fitting,
    )
    heading = f"SIR of {loaded.title} by pkvpc ({result.resamples.method})"
    tables = [aligned(sir_iterations(result)), aligned(intervals(result))]
    notes = dict.fromkeys([result.shortfall, *findings(loaded, result)])
    print(printable([heading, *tables, *notes]))


@refit_command
def profile(
    loaded: "Run",
    fitting: Fitting,
    output: Output,
    chosen: Annotated[
        list[str] | None,
        typer.Option(
            "--parameters",
            metavar="NAMES",
            help="Those to profile, such as THETA1,OMEGA(2,2) or their labels. May be repeated. "
            "By default, all that are estimated.",
        ),
    ] = None,
) -> None:
    """Profile a run's likelihood, for confidence intervals that need not be symmetric.

    If the job is interrupted, the same command resumes it.
    """
    from pkvpc.evaluation.parameters import parameters as parameter_table
    from pkvpc.evaluation.profile_intervals import profile_findings
    from pkvpc.refits.profile import profile as make
    from pkvpc.tables.resampling import profile_limits

    result = make(
        loaded,
        parameters=chosen or (),
        output=output,
        **fitting,
    )
    heading = f"Likelihood profiles of {loaded.title} by pkvpc ({result.profiles.method}), 95% CI"
    table = aligned(profile_limits(result, parameter_table(loaded)))
    print(printable([heading, table, *profile_findings(loaded, result)]))


@refit_command
def influence(
    loaded: "Run",
    fitting: Fitting,
    output: Output,
    by: Annotated[
        str, typer.Option(metavar="COLUMN", help="Delete the subjects with each of its values.")
    ] = "ID",
) -> None:
    """Refit a run's model without each subject in turn (case deletion).

    If the job is interrupted, the same command resumes it.
    """
    from pkvpc.evaluation.case_influence import influence_findings, names_cases
    from pkvpc.refits.case_deletion import influence as make
    from pkvpc.tables.resampling import deleted_cases, deletion_ranges

    result = make(loaded, by=by, output=output, **fitting)
    heading = f"Case deletion of {loaded.title} by pkvpc ({result.deletions.method})"
    named = names_cases(loaded, result) and not result.cases.empty
    tables = [deletion_ranges(result, named=named), *([deleted_cases(result)] if named else [])]
    print(printable([heading, *map(aligned, tables), *influence_findings(loaded, result)]))


@refit_command
def covariates(
    loaded: "Run",
    fitting: Fitting,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The folder of the results. Without it, an existing search is printed.",
        ),
    ] = None,
    test: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PARAMETERS:COVARIATES[:FORMS]",
            help="Effects to test, such as CL,V:WT,AGE:power,linear. May be repeated. The forms "
            "are power, linear, exponential, percent and absolute. By default, each covariate "
            "on each log-normal parameter.",
        ),
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COVARIATE=VALUE",
            help="A covariate's reference value (its median or most common category).",
        ),
    ] = None,
    direction: Annotated[
        str,
        typer.Option(
            metavar="both|forward|backward", help="Which steps to run: both, forward or backward."
        ),
    ] = "both",
    forward: Annotated[
        float, typer.Option(metavar="P", help="Add an effect whose p-value is below this.")
    ] = 0.05,
    backward: Annotated[
        float, typer.Option(metavar="P", help="Remove an effect whose p-value is above this.")
    ] = 0.01,
) -> None:
    """Run a stepwise covariate search: forward selection, then backward elimination."""
    from pkvpc.refits.covariate_search.api import covariates as make
    from pkvpc.run.searches import find_searches

    if output is None:
        found, notes = ((), ()) if test else find_searches(loaded)
        if not found:
            raise typer.BadParameter(
                " ".join([*notes, "A new search needs a folder for its results."]), param_hint="-o"
            )
        print(printable([*map(search_text, found), *notes]))
        return
    result = make(
        loaded,
        test=test or (),
        output=output,
        reference=assignments(reference, "--reference"),
        direction=direction,
        forward=forward,
        backward=backward,
        **fitting,
    )
    print(search_text(result))
