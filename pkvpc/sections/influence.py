"""The sections on the subjects with the most influence on the estimates."""

import math
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from pkvpc.blocks import Block, Cite, Figure, Hint, Inline, Paragraph, Ref, Table
from pkvpc.evaluation.case_influence import (
    RULE,
    CaseInfluence,
    case_influence,
    influence_findings,
    names_cases,
)
from pkvpc.evaluation.influence import Influence, influence
from pkvpc.evaluation.labels import item_in_sentence, relabelled
from pkvpc.formatting import counted, plain, sentences
from pkvpc.plots.influence import case_deletion as plot_deletion
from pkvpc.plots.influence import influence as plot
from pkvpc.run.case_deletions import MEASURES, find_case_deletions
from pkvpc.run.run import Run
from pkvpc.sections.common import caption, require_individuals, section, with_table_introduction
from pkvpc.sections.parameter_pages import SCALE_NOTE
from pkvpc.sections.refit_wording import read_from, refit_check, search_hints
from pkvpc.tables.cells import alignment, cells
from pkvpc.tables.resampling import deleted_cases, deletion_ranges

_NONE_FOUND = (
    "No case deletion of this fit lies beside the run. “pkvpc influence” makes one, and the "
    "results of PsN's cdd are read too."
)


@section("influential subjects")
def influential_subjects(run: Run) -> Iterator[Block]:
    """A plot of each subject's OFV and one-step Cook score, and a table of the highest."""
    require_individuals(run)
    result = influence(run)
    highest, measure = result.highest, "OFV per observation" if result.why_no_cook else "Cook score"
    yield Paragraph(
        [
            Ref("fig-influence"),
            " shows the contribution of each subject to the objective function value (OFV). ",
            Ref("tbl-influence"),
            f" lists the subjects with the highest {measure}. Individual OFVs depend on the "
            "magnitude of the observations, and are comparable only between subjects with similar "
            "doses and sampling. ",
            result.why_no_cook.brief.finding if result.why_no_cook else _cook_explanation(result),
        ]
    )
    if result.why_no_cook:
        yield Hint(result.why_no_cook.brief.remedy)
    origins = sentences(
        f"Individual OFVs were {result.ofv_origin}.",
        f"Cook scores were {result.cook_origin}." if result.cook_origin else "",
    )
    yield Figure(
        "influence",
        plot(result),
        caption("Influence of individual subjects", run),
        f"Labelled diamonds: the {len(highest)} subjects with the highest {measure}. {origins}",
        data=result.subjects.reset_index(),
        subject_level=True,
    )
    columns = {
        "ID": cells(highest["ID"], plain),
        "Observations": cells(highest["n"], "{:,}"),
        "OFV": cells(highest["ofv"], "{:z.2f}"),
        "OFV per observation": cells(highest["ofv_each"], "{:z.2f}"),
    }
    if "cook" in highest:
        columns["Cook score"] = cells(highest["cook"], "{:.2f}")
    yield Table(
        "influence",
        pd.DataFrame(columns),
        caption(f"Subjects with the highest {measure}", run),
        notes=[origins],
        data=highest.reset_index(),
    )


@section("case deletion")
def case_deletion(run: Run) -> Iterator[Block]:
    """The influence of each case according to the refits without it, if any lie beside the run."""
    found, notes = find_case_deletions(run)
    yield from search_hints(run, notes, is_found=found is not None, remedy=_NONE_FOUND)
    if found is None:
        return
    result = case_influence(run, found)
    yield Paragraph(_deletion_text(run, result))
    yield Hint(read_from(found.file))
    if result.cases.empty:
        return
    result = replace(
        result,
        table=result.table.assign(label=[relabelled(run, each) for each in result.table["label"]]),
        cases=result.cases.assign(
            parameter=[relabelled(run, each) for each in result.cases["parameter"]]
        ),
    )
    named = names_cases(run, result)
    ranges = Table(
        "deletion-ranges",
        deletion_ranges(result, named=named),
        caption("Parameter estimates on case deletion", run),
        notes=[SCALE_NOTE],
        data=result.table.drop(columns=[] if named else "case").reset_index(),
    )
    yield from with_table_introduction("the range of each estimate over the deletions", [ranges])
    if named and result.cases[MEASURES].notna().any(axis=None):
        yield from _deleted_cases(run, result)


def _deletion_text(run: Run, result: CaseInfluence) -> list[Inline]:
    own, n = result.deletions, len(result.deletions.fits)
    label = item_in_sentence(run, own.by)
    cases = counted(n, result.noun)
    if result.noun != "subject":
        cases += f" of subjects, defined by {label}" if own.by else " of subjects"
    refit = ""
    if own.made_by == "pkvpc":
        refit = (
            f"The fits used pkvpc's own implementation of {own.method}, starting from the final "
            f"estimates. {refit_check(run, own.centre_ofv)}"
        )
    is_judged = result.cases[["delta_ofv", "cook"]].notna().any(axis=None)
    none = f"No {result.noun} met the criteria for influence ({RULE})."
    return [
        f"The model was refitted without each of {cases} in turn",
        *((" ", Cite("lindbom2005")) if own.made_by == "PsN" else ()),
        sentences(
            ".",
            refit,
            none if is_judged and not result.cases["influential"].any() else "",
            *influence_findings(run, result),
        ),
    ]


def _deleted_cases(run: Run, result: CaseInfluence) -> Iterator[Block]:
    noun, table = result.noun, deleted_cases(result)
    meanings = {
        "ΔOFV": "ΔOFV: decrease in the OFV of the remaining subjects on refitting.",
        "Cook score": "Cook score: joint change in the estimates, in standard errors.",
        "Covariance ratio": "Covariance ratio: square root of the ratio of the determinants of "
        "the covariance matrices, without and with the case; a value below 1 indicates greater "
        "precision without it.",
    }
    legend = sentences(*(text for name, text in meanings.items() if name in table))
    yield Paragraph(
        [
            Ref("fig-case-deletion"),
            f" shows the influence of each {noun}, and ",
            Ref("tbl-case-deletion"),
            " lists the most influential.",
        ]
    )
    yield Figure(
        "case-deletion",
        plot_deletion(result),
        caption(f"Influence of each {noun} by case deletion", run),
        f"Labelled diamonds: the most influential {noun}s, by {result.heading}. {legend}",
        data=result.cases,
        subject_level=noun == "subject",
    )
    yield Table(
        "case-deletion",
        table,
        caption(f"Most influential {noun}s by case deletion", run),
        notes=[legend],
        align=alignment(table, left=(result.heading, "Parameter most affected")),
        data=result.highest,
    )


def _cook_explanation(result: Influence) -> str:
    n, equal_score = len(result.subjects), math.sqrt((result.subjects["cook"] ** 2).mean())
    return (
        "The Cook score approximated, by one Newton step, the joint change in the "
        f"{counted(result.n_parameters, 'parameter estimate')} on deletion of a subject, in units "
        f"of the sandwich standard errors. Equal influence of all {counted(n, 'subject')} would "
        f"correspond to a score of {equal_score:.2f}. Scores are bounded by 1; a score near 1 "
        "indicates that one subject determined a combination of parameters, in which case the "
        "actual change may be much larger."
    )
