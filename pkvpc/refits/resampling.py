"""Draw bootstrap samples of subjects, and fit the model to each."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pkvpc.jobs.resumable import ResumableJob
from pkvpc.refits.single_fit import Refit, RefitData, refit


@dataclass(frozen=True, eq=False)
class Resampling:
    """Everything that a worker needs to draw and fit any sample of one bootstrap.

    Attributes
    ----------
    data
        The original data records.
    text
        The control stream.
    start
        The initial estimates of each fit, by parameter name.
    strata
        The stratum number of each subject, with shape (n_subjects,).
    """

    data: RefitData
    text: str
    start: Mapping[str, float]
    strata: NDArray[np.int64]
    seed: int

    def subjects(self, sample: int) -> NDArray[np.int64]:
        """Draw the subjects of a bootstrap sample, as sorted positions in the original data.

        Sample 0 is the original data. A sample depends only on the seed and its number, so more
        samples can be added later.
        """
        drawn = np.arange(len(self.strata))
        if sample == 0:
            return drawn
        random = np.random.default_rng([self.seed, sample])
        for stratum in np.unique(self.strata):
            members = np.flatnonzero(self.strata == stratum)
            drawn[members] = random.choice(members, len(members))
        return np.sort(drawn)

    def records(self, sample: int) -> pd.DataFrame:
        """Build a sample's data set. Each copy of a subject keeps its ID but is a new `subject`."""
        records = self.data.records
        of_subject = list(records.groupby("subject").indices.values())
        rows = [of_subject[position] for position in self.subjects(sample)]
        numbers = np.repeat(np.arange(1, len(rows) + 1), list(map(len, rows)))
        return records.iloc[np.concatenate(rows)].reset_index(drop=True).assign(subject=numbers)

    def fits(self, job: ResumableJob, samples: range, *, what: str) -> list[Refit]:
        """Fit the model to each of the numbered `samples`, reusing fits that `job` has saved."""
        about = json.dumps([self.text, dict(self.start), self.strata.tolist(), self.seed])
        return job.run(what, fit_sample, self, samples, content=about.encode() + self.data.content)


def fit_sample(resampling: Resampling, sample: int) -> Refit:
    """Fit the model to one bootstrap sample. This runs in a worker."""
    data = replace(resampling.data, records=resampling.records(sample))
    return refit(data, resampling.text, resampling.start)
