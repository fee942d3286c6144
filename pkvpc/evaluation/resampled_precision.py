"""The precision of a run's estimates according to its bootstrap or SIR samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from pkvpc.display import Result
from pkvpc.errors import DataError
from pkvpc.evaluation.implied_measures import correlation, implied_measures
from pkvpc.evaluation.labels import relabelled
from pkvpc.evaluation.panels import Panel, stack
from pkvpc.evaluation.parameters import back_transformed, declared_with_settings, parameters
from pkvpc.formatting import counted, first_few, with_unit
from pkvpc.jobs.strict_json import for_json
from pkvpc.run.resamples import STATUSES, Resamples, find_resamples
from pkvpc.run.run import Run

FEWEST_FOR_INTERVAL = 39  # with fewer, (n + 1) 0.025 lies before the first value
_OTHER_OPTIMUM = 1.0  # in OFV
_UNMOVED = 1e-7  # relative


@dataclass(frozen=True, eq=False)
class ResampledPrecision(Result):
    """The medians, standard errors and percentile intervals from a bootstrap or SIR.

    Attributes
    ----------
    resamples
        All samples, on NONMEM's scale.
    kept
        The statuses, such as "successful", of the samples that are used.
    draws
        The samples used, back-transformed as in the parameter table, with a column per parameter. A
        SIR sample is repeated as often as it was resampled.
    table
        A row per estimated parameter: its `label`, the run's `estimate`, and the draws' `median`,
        95% interval from `lower` to `upper`, `se` and `rse` in percent.
    """

    resamples: Resamples
    kept: tuple[str, ...]
    draws: pd.DataFrame
    table: pd.DataFrame

    @property
    def title(self) -> str:
        return "SIR" if self.resamples.kind == "SIR" else "Bootstrap"

    @property
    def basis(self) -> str:
        """The number of draws in words, such as ``480 runs`` or ``1,000 resamples``."""
        return counted(len(self.draws), "resample" if self.resamples.kind == "SIR" else "run")

    @property
    def has_interval(self) -> bool:
        return len(self.draws) >= FEWEST_FOR_INTERVAL

    @property
    def shortfall(self) -> str:
        """A sentence that says there are too few draws for a 95% interval, or else nothing."""
        needed = f"A 95% interval was not computed from fewer than {FEWEST_FOR_INTERVAL} samples."
        return "" if self.has_interval else needed

    @property
    def counts(self) -> dict[str, int]:
        """The numbers of samples `requested`, `not run`, of each status, and `used`."""
        samples, requested = self.resamples.samples, self.resamples.requested
        by_status = {status: int((samples["status"] == status).sum()) for status in STATUSES}
        rest = {"not run": requested - len(samples), "used": len(self.draws)}
        return {"requested": requested} | by_status | rest

    @property
    def columns(self) -> pd.DataFrame:
        """The statistics of `table` for a CSV file, under names such as `bootstrap_median`."""
        return self.table.drop(columns=["label", "estimate"]).add_prefix(f"{self.title.lower()}_")

    def histograms(self, names: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Build a histogram of the draws of each parameter in `names`, as a `panel` each.

        Returns the bars (`left`, `right` and `count`), and the vertical lines (`mark` and `x`) at
        the estimate, the median and the ends of the 95% interval.
        """

        def bars(name: str) -> pd.DataFrame:
            n_bins = int(np.clip(1.3 * np.sqrt(len(self.draws)), 5, 30))
            count, edges = np.histogram(self.draws[name][np.isfinite(self.draws[name])], n_bins)
            return pd.DataFrame({"left": edges[:-1], "right": edges[1:], "count": count})

        def marks(name: str) -> pd.DataFrame:
            x = self.table.loc[name, ["estimate", "median", "lower", "upper"]].to_numpy(float)
            return pd.DataFrame({"mark": ["Estimate", "Median", "95% CI", "95% CI"], "x": x})

        panels: dict[Panel, str] = {self.table.at[name, "label"]: name for name in names}
        return stack(panels, bars), stack(panels, marks).dropna()

    def as_dict(self) -> dict[str, object]:
        """Return the counts and the table as plain values for JSON."""
        rows = for_json(self.table.reset_index())
        about = {"kind": self.resamples.kind, "made_by": self.resamples.made_by}
        return {**about, "counts": self.counts, "parameters": rows}


def precision(run: Run, resamples: Resamples) -> ResampledPrecision:
    """Summarise the samples of a bootstrap or SIR for each estimated parameter.

    Successful fits are used, and also those near a boundary or terminated if the `bootstrap`
    settings keep them. Percentiles are defined as in PsN.
    """
    rule, samples = run.settings.bootstrap, resamples.samples
    kept: tuple[str, ...] = ("successful",)
    if rule.keep_boundary:
        kept += ("near a boundary",)
    if rule.keep_terminated:
        kept += ("terminated",)
    shown = parameters(run)
    shown = shown[~shown["fixed"].fillna(False) & shown.index.isin(resamples.values.columns)]
    used = samples.index.repeat(samples["weight"] * samples["status"].isin(kept))
    draws = back_transformed(run, resamples.values.loc[used, shown.index]).astype(float)
    labels = pd.Series(list(map(with_unit, shown["title"], shown["unit"])), shown.index, dtype=str)
    table = pd.DataFrame(
        {
            "label": labels.mask(labels.duplicated(keep=False), labels + ", " + labels.index),
            "estimate": shown["value"],
            "median": draws.median(),
            "lower": np.nan,
            "upper": np.nan,
            "se": draws.std(),
            "rse": 100 * draws.std() / shown["value"].abs().replace(0, np.nan),
        },
        index=shown.index,
    )
    table[["lower", "upper"]] = _interval(draws, resamples)
    return ResampledPrecision(resamples, kept, draws, table)


def resampled_measures(run: Run, result: ResampledPrecision) -> pd.DataFrame:
    """Summarise the CV, SD, correlation or ratio that each draw of a parameter implies.

    The result has a row per `name` and `measure`, with the `median`, `lower` and `upper`.
    """
    declared = declared_with_settings(run)
    found: dict[tuple[str, str], object] = {}
    values = {**run.require_estimates()["estimate"], **result.draws}
    for name in result.draws:
        each = declared[name]
        measures = implied_measures(run, each, result.draws[name].to_numpy())
        measures |= {"r": correlation(each, values)} if each.scale == "covariance" else {}
        found |= {(name, measure): numbers for measure, numbers in measures.items()}
    draws = pd.DataFrame(found, index=range(len(result.draws)), dtype=float)
    table = pd.DataFrame({"median": draws.median()})
    table[["lower", "upper"]] = _interval(draws, result.resamples)
    return table


def _interval(draws: pd.DataFrame, resamples: Resamples) -> np.ndarray:
    """The 2.5th and 97.5th percentile of each column, in a row each; NaN with too few draws."""
    if len(draws) < FEWEST_FOR_INTERVAL:
        return np.full((draws.shape[1], 2), np.nan)
    method: Literal["averaged_inverted_cdf", "weibull"]
    method = "averaged_inverted_cdf" if resamples.kind == "SIR" else "weibull"
    return np.quantile(draws, [0.025, 0.975], axis=0, method=method).T


def precisions(run: Run) -> tuple[ResampledPrecision, ...]:
    """Summarise the bootstrap and then the SIR that are found near the run, if there are any."""
    return tuple(precision(run, each) for each in find_resamples(run).results)


def main_precision(run: Run) -> ResampledPrecision | None:
    """Choose the bootstrap or SIR for the parameter table, preferring one with enough draws."""
    usable = [each for each in precisions(run) if len(each.draws)]
    return max(usable, key=lambda each: each.has_interval, default=None)


def bootstrap_findings(run: Run) -> list[str]:
    """Return the flags of the run's bootstrap, or raise a `DataError` if it has no bootstrap."""
    found = [each for each in precisions(run) if each.resamples.kind == "bootstrap"]
    if not found:
        raise DataError("There is no bootstrap beside the run.", remedy="It is not checked.")
    return list(findings(run, found[0]))


def findings(run: Run, result: ResampledPrecision) -> Iterator[str]:
    """Yield a sentence for each reason to distrust a bootstrap.

    The reasons are too few usable fits, parameters that never moved from their initial values, and
    an OFV for the original data that differs from the run's.
    """
    own, used = result.resamples, len(result.draws)
    if 100 * used < run.settings.thresholds.bootstrap_used * own.requested:
        share = f"{100 * used / own.requested:.1f}%"
        yield f"The bootstrap was based on {used:,} of {own.requested:,} planned runs ({share})."
    values = own.values.loc[own.samples["status"].isin(result.kept), result.table.index]
    unmoved = ((values / own.original[values.columns] - 1).abs() < _UNMOVED).sum()
    if named := [
        f"{relabelled(run, result.table.at[name, 'label'])} ({n:,})"
        for name, n in unmoved[unmoved > max(1, used / 100)].items()
    ]:
        yield (
            "In some bootstrap runs a parameter remained at its initial value: "
            f"{first_few(named)}. The corresponding interval may be too narrow."
        )
    if own.refit_ofv is not None and abs(own.refit_ofv - own.original_ofv) > _OTHER_OPTIMUM:
        yield (
            f"The {own.method} fit of the original data in the bootstrap had an OFV of "
            f"{own.refit_ofv:.2f}, compared with the reported {own.original_ofv:.2f}, so the "
            "bootstrap estimates relate to another optimum or another method."
        )
