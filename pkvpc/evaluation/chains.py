"""The traces and densities of a Bayesian run's chains, and the findings on their convergence."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pkvpc.evaluation.labels import with_labels
from pkvpc.evaluation.panels import Panel, stack
from pkvpc.evaluation.parameters import back_transformed, parameters
from pkvpc.formatting import counted, first_few
from pkvpc.run.posterior import Posterior
from pkvpc.run.run import Run

_MOST_TRACED = 500  # samples of one chain in a trace plot
_GRID = 128
_HIDDEN = 0.002  # of the samples in each tail of a density, which would stretch its axis


def sampled_parameters(run: Run) -> pd.DataFrame:
    """The rows of the parameter table that have posterior samples, with their printed titles."""
    table = with_labels(run, parameters(run))
    return table[table["ess_bulk"].notna()] if "ess_bulk" in table else table.iloc[:0]


def basis(posterior: Posterior) -> str:
    """The size of the posterior in words, such as ``4,000 samples from 4 chains``."""
    chains = counted(len(posterior.chains), "chain") if posterior.chains[1:] else "a single chain"
    return f"{counted(len(posterior.samples), 'sample')} from {chains}"


def traces(run: Run, posterior: Posterior, names: list[str]) -> pd.DataFrame:
    """The `value` of each `chain` by `iteration`, in a `panel` for each of `names` or the OFV.

    Long chains are thinned evenly.
    """
    chains = posterior.samples.groupby("chain")
    kept = chains.cumcount() % -(-chains.size().max() // _MOST_TRACED) == 0
    return stack(_panels(run, posterior, names), lambda values: values[kept].reset_index())


def densities(run: Run, posterior: Posterior, names: list[str]) -> pd.DataFrame:
    """The kernel `density` of each `chain` by `value`, in a `panel` for each of `names`."""
    from arviz_stats.base import array_stats

    def curves(values: pd.Series) -> pd.DataFrame:
        low, high = values.quantile([_HIDDEN, 1 - _HIDDEN])
        grid, found = np.linspace(low, high, _GRID), []
        for chain, own in values.dropna().groupby("chain", sort=False):
            if own.nunique() > 1:  # a chain that is stuck has no density
                x, density, _ = array_stats.kde(own.to_numpy())
                heights = np.interp(grid, x, density, left=np.nan, right=np.nan)
                found.append(pd.DataFrame({"chain": chain, "value": grid, "density": heights}))
        return pd.concat(found or [pd.DataFrame(columns=["chain", "value", "density"])]).dropna()

    return stack(_panels(run, posterior, names), curves)


def unmixed(run: Run) -> Iterator[str]:
    """Yield a sentence if R-hat shows that the chains have not converged."""
    table, limit = sampled_parameters(run), run.settings.thresholds.rhat
    high = table[~(table["rhat"] <= limit)].sort_values("rhat", ascending=False)
    if named := [f"{row.title} ({row.rhat:.3f})" for row in high.itertuples()]:
        yield f"Convergence was not established, as R-hat exceeded {limit:g}: {first_few(named)}."


def chain_findings(run: Run) -> Iterator[str]:
    """Yield a sentence for each reason to distrust the posterior samples."""
    posterior, limit = run.fit.posterior, run.settings.thresholds.ess
    if posterior is None:
        yield "The posterior samples were not available, so convergence could not be assessed."
        return
    yield from posterior.left_out
    if len(posterior.chains) == 1:
        yield "A single chain was available, which cannot show convergence from different starts."
    yield from unmixed(run)
    table = sampled_parameters(run)
    size = table[["ess_bulk", "ess_tail"]].min(axis="columns").sort_values()
    if named := [f"{table.at[name, 'title']} ({n:.0f})" for name, n in size[size < limit].items()]:
        yield f"The effective sample size was below {limit:g}: {first_few(named)}."


def _panels(run: Run, posterior: Posterior, names: list[str]) -> dict[Panel, pd.Series]:
    """The samples of `names` on the parameter table's scale, under the titles of their panels."""
    samples, table = posterior.samples, sampled_parameters(run)
    shown = back_transformed(run, samples[table.index.intersection(names)]).join(samples["OFV"])
    titles = {"OFV": "OFV", **table["title"]}
    return {titles[name]: shown[name].rename("value") for name in names}
