"""The posterior samples of a Bayesian run."""

from dataclasses import dataclass

import pandas as pd

from pkvpc.nonmem.listing import Step

_FEWEST_SAMPLES = 40  # with fewer, the output was cut or thinned, and gives no 95% interval


@dataclass(frozen=True, eq=False)
class Posterior:
    """The MCMC samples of a Bayesian run after burn-in, from one chain or several.

    Attributes
    ----------
    samples
        A row per sample, indexed by the name of its `chain` and its `iteration`. The columns are
        the `OFV` and the parameters, named and scaled as in the ``.ext`` file.
    left_out
        A sentence on each chain whose samples are not used.
    """

    samples: pd.DataFrame
    left_out: tuple[str, ...] = ()

    @property
    def chains(self) -> list[str]:
        """The names of the chains."""
        return self.samples.index.unique("chain").tolist()


def read_posterior(
    name: str, step: Step | None, steps: tuple[Step, ...], trace: pd.DataFrame
) -> Posterior | None:
    """Take the samples of the chain `name` from its `trace`, if its reported `step` has them."""
    if step is None or not step.method.samples or trace.columns.size <= 3:
        return None
    rows = trace[(trace["step"] == steps.index(step) + 1) & (trace["iteration"] > 0)]
    samples = rows.drop(columns="step").assign(chain=name).set_index(["chain", "iteration"])
    samples = samples.dropna(axis="columns", how="all").dropna()
    is_enough = len(samples) >= _FEWEST_SAMPLES and samples.shape[1] > 1
    return Posterior(samples) if is_enough else None
