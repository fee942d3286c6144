"""The section that sets each prior beside its estimate."""

from collections.abc import Iterator

import pandas as pd

from pkvpc.blocks import Block, Paragraph, Ref, Table
from pkvpc.evaluation.priors import compare_priors
from pkvpc.formatting import counted, listed, sentences
from pkvpc.run.run import Run
from pkvpc.sections.common import caption, section
from pkvpc.tables import priors as cells
from pkvpc.tables.cells import alignment

_FAR = 2  # prior SDs between an estimate and its prior that suggest a conflict
_UNINFORMED = 0.9  # the ratio of SE to prior SD above which the data added little


@section("priors")
def priors(run: Run) -> Iterator[Block]:
    """A table of each prior of ``$PRIOR NWPRI`` beside its estimate; nothing without a prior."""
    found = compare_priors(run)
    if found is None or found.table.empty:
        return
    rows, table = found.table, cells.priors(found.table)
    yield Paragraph(
        [
            f"Prior information was used for {counted(len(rows), 'estimated parameter')} (",
            Ref("tbl-priors"),
            sentences(").", *_findings(rows)),
        ]
    )
    note = sentences(
        "Values are on the scale on which the parameters were estimated.",
        "The prior of a fixed effect was normal, with the mean and standard deviation (SD) shown. "
        "Shift: distance of the estimate from that mean."
        if "Prior SD" in table
        else "",
        "The prior of a variance or covariance was inverse Wishart, with the value and degrees of "
        "freedom (df) shown."
        if "Prior df" in table
        else "",
        f"The option {found.other_form} changed the form of these distributions."
        if found.other_form
        else "",
        "SE: standard error." if "SE" in table else "",
    )
    yield Table(
        "priors",
        table,
        caption("Priors and parameter estimates", run),
        notes=[note],
        align=alignment(table, left=("Parameter", "Index")),
        data=rows.rename_axis("parameter").reset_index(),
    )


def _findings(rows: pd.DataFrame) -> Iterator[str]:
    """Sentences on fixed effects that conflict with their priors, or rest mostly on them."""
    if far := rows.loc[rows["shift"].abs() > _FAR, "title"].tolist():
        yield f"The estimate was more than {_FAR} prior SDs from the prior mean for {listed(far)}."
    elif rows["shift"].notna().any():
        yield f"No fixed effect was more than {_FAR} prior SDs from its prior mean."
    if same := rows.loc[rows["ratio"] > _UNINFORMED, "title"].tolist():
        yield (
            f"For {listed(same)}, the standard error exceeded {_UNINFORMED:.0%} of the prior SD, "
            "so the data added little to the prior."
        )
