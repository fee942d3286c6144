"""Each prior of a run, beside the estimate that it informs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.evaluation.labels import with_labels
from pkvpc.evaluation.parameters import parameters
from pkvpc.nonmem.parameters.priors import other_form, read_prior
from pkvpc.run.run import Run


@dataclass(frozen=True, eq=False)
class PriorComparison:
    """A run's priors and estimates, on the scale on which the parameters were estimated.

    Attributes
    ----------
    table
        A row for each estimated parameter that has a prior, by its name in ``.ext``: its `title`,
        the `prior` value, its `estimate` and `se`. A THETA has the prior's `sd`, the `shift` of the
        estimate from the prior in those SDs, and the `ratio` of its SE to that SD. An element of
        OMEGA or SIGMA has the degrees of freedom, `df`.
    other_form
        An option, such as OLKJDF, that gives a prior another form than NWPRI's usual; or "".
    """

    table: pd.DataFrame
    other_form: str


def compare_priors(run: Run) -> PriorComparison | None:
    """Set the priors of ``$PRIOR NWPRI`` beside the estimates; None if the run used no prior."""
    prior = read_prior(run.problem) if run.has_prior and run.fit.estimated else None
    if prior is None:
        return None
    rows = {
        f"THETA{n + 1}": (mean, np.sqrt(prior.covariance[n, n]), np.nan)
        for n, mean in enumerate(prior.means)
    }
    for block in prior.variances:
        rows |= {name: (block.mode[i, j], np.nan, block.df) for name, i, j in block.names()}
    known = with_labels(run, parameters(run))
    table = known.loc[~known["fixed"].fillna(False), ["title"]].join(
        pd.DataFrame.from_dict(rows, "index", columns=["prior", "sd", "df"]), how="inner"
    )
    table = table.join(run.require_estimates()[["estimate", "se"]])
    shift, ratio = (table["estimate"] - table["prior"]) / table["sd"], table["se"] / table["sd"]
    return PriorComparison(
        table.assign(shift=shift, ratio=ratio), other_form(run.problem, -1, prior)
    )
