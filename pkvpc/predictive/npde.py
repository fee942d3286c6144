"""Normalised prediction distribution errors (NPDE) and the numerical predictive check (NPC).

Both compare each observation with the distribution of its simulated values, without bins. NPDE
follow Brendel et al., Pharm Res 2006;23:2036-2049.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from pkvpc.errors import DataError
from pkvpc.evaluation.panels import Distributions, Scatter, distributions, scatter
from pkvpc.formatting import with_unit
from pkvpc.predictive.defaults import x_axes
from pkvpc.predictive.stream import ReplicateBatch
from pkvpc.predictive.study import CheckedEndpoint, ObservedStudy, Origin
from pkvpc.stats import npc, npde
from pkvpc.stats.bins import Floats, Indices
from pkvpc.stats.censoring import Censoring, impute
from pkvpc.stats.spool import Spool, spool

LEAST_REPLICATES = 100
MOST_TRUNCATED = 0.05  # largest fraction simulated below the LLOQ, if the data lack BLQ samples
_LEAST_VALUES = 5
_BLOCK = 1_000_000  # values that are read back at a time


@dataclass(frozen=True, eq=False)
class Discrepancies:
    """The NPDE and the numerical predictive check of one endpoint.

    Attributes
    ----------
    frame
        A row per observation with an NPDE: ID, the columns in `axes`, BLQ and NPDE. EPRED is the
        mean of the simulated values, in measured units.
    axes
        The label of each column that the NPDE are plotted against.
    moments
        The mean, variance and shape of the NPDE, with their tests.
    coverage, ci, n_covered
        The numerical predictive check, the width of its simulated ranges in per cent, and its
        number of observations.
    n_fixed
        Observations left out because their simulated value is the same in every replicate.
    n_settled
        Observations without an NPDE because their subject's earlier ones determine them.
    n_long
        Subjects with too many observations to estimate their covariance from the replicates alone.
    """

    endpoint: CheckedEndpoint
    frame: pd.DataFrame
    axes: dict[str, str]
    moments: npde.Moments
    coverage: pd.DataFrame
    ci: float
    n_replicates: int
    origin: Origin
    n_covered: int
    n_fixed: int
    n_settled: int
    n_long: int

    @property
    def trends(self) -> Scatter:
        """The scatter plots of NPDE against the mean of the simulations and against time."""
        errors, whose = self.frame["NPDE"], self.frame.filter(["ID", "subject", "TIME"])
        return scatter(
            {label: (self.frame[x], errors, whose) for x, label in self.axes.items()},
            y_label="NPDE",
        )

    @property
    def distribution(self) -> Distributions:
        """The histogram and Q-Q plot of the NPDE, compared with a standard normal."""
        title = f"NPDE\nmean {self.moments.mean:.2f}, variance {self.moments.variance:.2f}"
        return distributions(
            {title: (self.frame["NPDE"], 1.0)}, self.frame.filter(["ID", "subject", "TIME"])
        )

    def as_dict(self) -> dict[str, object]:
        """Return the endpoint's entry in ``results.json``."""
        return {
            "endpoint": self.endpoint.key or self.endpoint.label,
            "replicates": self.n_replicates,
            "npde": asdict(self.moments),
            "npc": self.coverage,
        }


class PlannedNpde:
    """The NPDE and numerical predictive check of an endpoint, before any replicate is read.

    Each observation is ranked among all its simulated values, so the replicates are kept in a
    temporary file. `files` closes it, and must stay open until the check is finished.
    """

    columns: tuple[str, ...] = ()

    def __init__(self, study: ObservedStudy, endpoint: CheckedEndpoint, files: ExitStack) -> None:
        self._study, self._endpoint = study, endpoint
        self.records = endpoint.rows[_usable_rows(study, endpoint)]
        self._simulated = files.enter_context(spool())

    def add(self, batch: ReplicateBatch) -> None:
        """Store the next replicates."""
        if batch.dv is not None:
            self._simulated.add(batch.dv)

    def finish(self) -> Discrepancies:
        """Return the NPDE and the coverage of the prediction intervals."""
        return _discrepancies(self._study, self._endpoint, self._simulated)


def _usable_rows(study: ObservedStudy, endpoint: CheckedEndpoint) -> Indices:
    """Find the positions, among an endpoint's rows, of the samples with a finite DV and PRED."""
    names = study.records.columns.intersection(["DV", "PRED"])
    return np.flatnonzero(np.isfinite([study.numbers(n, endpoint.rows) for n in names]).all(axis=0))


def _discrepancies(
    study: ObservedStudy, endpoint: CheckedEndpoint, simulated: Spool
) -> Discrepancies:
    """Compute the NPDE and the numerical check from the stored replicates of the usable rows."""
    if study.thinning and endpoint.present is not None:
        raise DataError(
            "Subjects drop out of the replicates by the model's own hazard, so those who stayed "
            "have no one simulated distribution to be ranked in.",
            remedy="The VPC allows for dropout.",
        )
    if (n := simulated.n_replicates) < LEAST_REPLICATES:
        raise DataError(
            f"Too few data sets were simulated ({n:,}) for the distribution of each observation.",
            remedy=f"Simulate {LEAST_REPLICATES} at the least, and better 1,000.",
        )
    used = endpoint.take(_usable_rows(study, endpoint))
    rows = used.rows
    subjects, dv = study.records["subject"].to_numpy()[rows], study.numbers("DV", rows)
    errors, means, varying = (
        np.full(len(rows), np.nan),
        np.zeros(len(rows)),
        np.zeros(len(rows), bool),
    )
    counts, n_below = np.zeros((len(npc.LEVELS), 2, n + 1), dtype=np.intp), 0
    random = np.random.default_rng(study.settings.simulation.seed)
    for block in _blocks(subjects, max(_BLOCK // n, 1)):
        values = np.column_stack([dv[block], simulated.read(block.start, block.stop)])
        _require_finite(values, rows[block])
        means[block], varying[block] = values[:, 1:].mean(axis=1), npde.varies(values)
        for limit in used.limits:
            n_below += _censor(values, limit.censoring.take(block), random)
        free = np.flatnonzero(varying[block])
        counts += npc.count_outside(values[free])
        for of_subject in np.split(free, np.flatnonzero(np.diff(subjects[block][free])) + 1):
            if len(of_subject):
                errors[block.start + of_subject] = npde.npde(values[of_subject])
    _require_comparable(endpoint, n_below / (n * len(rows)), errors)

    records, known = study.records.iloc[rows], np.isfinite(errors)
    axes = {"EPRED": with_unit("Mean of the simulations", endpoint.unit)}
    axes |= {x: study.settings.column_label(x) for x in x_axes(study, rows) if x != "PRED"}
    frame = records.filter(["ID", *axes, "subject"]).assign(
        EPRED=endpoint.log_base**means if endpoint.log_base else means,
        BLQ=used.limit.censoring.past if used.limit else False,
        NPDE=errors,
    )
    sizes = np.unique(subjects[varying], return_counts=True)[1]
    return Discrepancies(
        endpoint=endpoint,
        frame=frame[known],
        axes=axes,
        moments=npde.moments(errors[known]),
        coverage=npc.coverage(counts, int(varying.sum()), ci=study.settings.vpc.ci),
        ci=study.settings.vpc.ci,
        n_replicates=n,
        origin=study.origin,
        n_covered=int(varying.sum()),
        n_fixed=int((~varying).sum()),
        n_settled=int((varying & ~known).sum()),
        n_long=sum(npde.is_long(size, n) for size in sizes.tolist()),
    )


def _blocks(subjects: Indices, size: int) -> Iterator[slice]:
    """Split the observations into slices of about `size`, without splitting any subject."""
    starts = np.flatnonzero(np.diff(subjects, prepend=-1))
    firsts = starts[np.unique(starts // size, return_index=True)[1]].tolist()
    return (slice(start, end) for start, end in pairwise([*firsts, len(subjects)]))


def _censor(values: Floats, censoring: Censoring, random: np.random.Generator) -> int:
    """Impute the censored `values` in place, and count simulated values that cannot be compared.

    `values` has a row per observation: the observed value, then the simulated ones. The count is of
    the censored simulated values, and is 0 unless the data lack some of their censored samples.
    """
    if censoring.past.any() or censoring.complete:
        impute(values, censoring, random)
    return 0 if censoring.complete else int(censoring.censors(values[:, 1:].T).sum())


def _require_finite(values: Floats, rows: Indices) -> None:
    if len(bad := rows[~np.isfinite(values).all(axis=1)]):
        raise DataError(
            f"A simulated value of record {bad[0] + 1} is missing or not finite.",
            remedy="Guard the model against it, as with the logarithm of 0, and simulate again.",
        )


def _require_comparable(endpoint: CheckedEndpoint, truncated: float, errors: Floats) -> None:
    """Raise a `DataError` if the NPDE (`errors`) are biased or have too few distinct values.

    They are biased if the data lack censored samples and over `MOST_TRUNCATED` of the simulated
    values, the fraction `truncated`, are censored.
    """
    if truncated > MOST_TRUNCATED:
        limit = next(each for each in endpoint.limits if not each.censoring.complete)
        raise DataError(
            f"{truncated:.1%} of the simulated values lie {limit.side} the {limit.name} of "
            f"{limit.value}. {limit.gap} Even a sound model would look biased.",
            remedy=f"Keep {limit.mark} samples in the data set with a flag, and drop them by a "
            "filter.",
        )
    if len(np.unique(errors[np.isfinite(errors)])) < _LEAST_VALUES:
        raise DataError(
            f"Fewer than {_LEAST_VALUES} observations have an NPDE of their own.",
            remedy="There is no distribution to describe.",
        )
