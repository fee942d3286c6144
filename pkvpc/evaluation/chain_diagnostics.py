"""Whether the chains of a Bayesian run have converged: R-hat and effective sample sizes."""

import numpy as np
import pandas as pd

from pkvpc.run.memo import once_per_run
from pkvpc.run.run import Run

DIAGNOSTICS = ["rhat", "ess_bulk", "ess_tail"]
_TAILS = (0.05, 0.95)


@once_per_run
def chain_diagnostics(run: Run) -> pd.DataFrame:
    """The `rhat`, `ess_bulk` and `ess_tail` of each parameter that varies among the samples.

    They are ArviZ's rank-normalised statistics (Vehtari and others, 2021). Longer chains are cut
    to the last samples of the shortest. For R-hat, the halves of a single chain stand for two.
    """
    if run.fit.posterior is None:
        return pd.DataFrame(columns=DIAGNOSTICS, dtype=float)
    from arviz_stats.base import array_stats

    samples = run.fit.posterior.samples.drop(columns="OFV")
    samples = samples.loc[:, samples.nunique() > 1]
    chains = [rows.to_numpy() for _, rows in samples.groupby("chain", sort=False)]
    length = min(map(len, chains))
    values = np.stack([rows[-length:].T for rows in chains], axis=1)  # parameters, chains, samples
    halves = values[..., length % 2 :].reshape(len(values), -1, length // 2)
    with np.errstate(all="ignore"):
        columns = [
            array_stats.rhat(values if len(chains) > 1 else halves),
            array_stats.ess(values, method="bulk"),
            array_stats.ess(values, method="tail", prob=_TAILS),
        ]
    return pd.DataFrame(np.column_stack(columns), samples.columns, DIAGNOSTICS)
