"""The section on the likelihood profiles found near a run."""

from collections.abc import Iterator

import pandas as pd

from pkvpc.blocks import Block, Cite, Figure, Hint, Paragraph, Table
from pkvpc.evaluation.labels import relabelled
from pkvpc.evaluation.panels import Panel, stack
from pkvpc.evaluation.parameters import parameters
from pkvpc.evaluation.profile_intervals import ProfileIntervals, profile_findings, profile_intervals
from pkvpc.formatting import counted, sentences
from pkvpc.plots.resampling import likelihood_profiles as plot
from pkvpc.run.profiles import LIMIT_OFV, find_profiles
from pkvpc.run.run import Run
from pkvpc.sections.common import caption, section, with_introduction, with_table_introduction
from pkvpc.sections.parameter_pages import SCALE_NOTE, parameter_pages
from pkvpc.sections.refit_wording import read_from, refit_check, search_hints
from pkvpc.tables.resampling import profile_limits

_NONE_FOUND = (
    "No likelihood profiles of this fit lie beside the run. “pkvpc profile” makes them, and the "
    "results of PsN's llp are read too."
)


@section("likelihood profiles")
def likelihood_profiles(run: Run) -> Iterator[Block]:
    """Profile-likelihood confidence intervals and their curves, if any lie beside the run."""
    found, notes = find_profiles(run)
    yield from search_hints(run, notes, is_found=found is not None, remedy=_NONE_FOUND)
    if found is None:
        return
    result, refit = profile_intervals(run, found), ""
    if found.made_by == "pkvpc":
        refit = (
            f"The fits used pkvpc's own implementation of {found.method}. "
            f"{refit_check(run, found.centre_ofv)}"
        )
    yield Paragraph(
        [
            f"Confidence intervals of {counted(len(result.table), 'parameter')} were obtained by "
            "log-likelihood profiling",
            *((" ", Cite("lindbom2005")) if found.made_by == "PsN" else ()),
            sentences(
                ". Each parameter was fixed at a series of values while the others were "
                f"re-estimated, in {counted(len(found.fits), 'fit')}. The 95% confidence limits "
                f"were the values at which the OFV had increased by {LIMIT_OFV:.2f}.",
                refit,
                *profile_findings(run, result),
            ),
        ]
    )
    yield Hint(read_from(found.file))
    cells = profile_limits(result, parameters(run))
    wald = "Wald CI: confidence interval from the standard error." if "Wald 95% CI" in cells else ""
    table = Table(
        "profile-intervals",
        cells,
        caption("Profile-likelihood 95% confidence intervals", run),
        notes=[sentences(SCALE_NOTE, wald)],
        row_labels=[relabelled(run, label) for label in cells["Parameter"]],
        data=result.table[["label", "estimate", "lower", "upper"]].reset_index(),
    )
    yield from with_table_introduction("the confidence limits", [table])
    yield from with_introduction("the profiles", _figures(run, result))


def _figures(run: Run, result: ProfileIntervals) -> Iterator[Figure]:
    table, curves = result.table, result.curves
    crosses = "" if curves["converged"].all() else " Crosses: fits that did not converge."
    for number, part, names in parameter_pages(table.index):
        panels: dict[Panel, str] = {
            relabelled(run, table.at[name, "label"]): name for name in names
        }
        points = stack(panels, lambda name: curves[curves["name"] == name])
        limits = stack(
            panels,
            lambda name: pd.DataFrame({"x": table.loc[name, ["lower", "upper"]]}, dtype=float),
        )
        yield Figure(
            f"likelihood-profiles-{number}",
            plot(points, limits.dropna()),
            caption(f"Likelihood profiles{part}", run),
            note=f"ΔOFV: increase in OFV over its minimum. Points: fits.{crosses} Dashed line: "
            f"ΔOFV = {LIMIT_OFV:.2f}. Dotted lines: 95% confidence limits. {SCALE_NOTE}",
            data=points,
        )
