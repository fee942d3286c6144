"""The precision of a run's estimates according to its bootstrap or SIR samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from pkvpc.display import Result
from pkvpc.errors import DataError
from pkvpc.evaluation.implied_measures import correlation, implied_measures
from pkvpc.evaluation.labels import relabelled
from pkvpc.evaluation.panels import Panel, stack
from pkvpc.evaluation.parameters import back_transformed, declared_with_settings
from pkvpc.evaluation.refit_summaries import estimated_rows, other_optimum
from pkvpc.formatting import counted, first_few
from pkvpc.jobs.strict_json import for_json
from pkvpc.run.refit_discovery import STATUSES
from pkvpc.run.resamples import Resamples, SirIteration, find_resamples, sir_iterations
from pkvpc.run.run import Run

FEWEST_FOR_INTERVAL = 39  # with fewer, (n + 1) 0.025 lies before the first value
#: The effective sample sizes at which a SIR gives intervals at all, and without a flag.
FEWEST_EFFECTIVE, AMPLE_EFFECTIVE = 100, 400
_LOWER_OFV = 1.0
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
    def effective(self) -> float:
        """The effective sample size of a SIR by pkvpc. It is NaN for all else."""
        return self.resamples.iterations[-1].effective if self.resamples.iterations else np.nan

    @property
    def has_interval(self) -> bool:
        return not self.shortfall

    @property
    def shortfall(self) -> str:
        """A sentence that says why there is no 95% interval, or else nothing."""
        if failure := _sir_failure(self.resamples, len(self.table)):
            return failure
        needed = f"A 95% interval was not computed from fewer than {FEWEST_FOR_INTERVAL} samples."
        return needed if len(self.draws) < FEWEST_FOR_INTERVAL else ""

    @cached_property
    def iterations(self) -> pd.DataFrame:
        """A row per iteration of a SIR, with its numbers of `samples` that have an OFV and of
        `resamples`, its `effective` sample size, and the mean ΔOFV of each (`proposal_dofv` and
        `resampled_dofv`).
        """
        rows = {
            each.number: {
                "samples": len(each.proposed),
                "resamples": len(each.resampled),
                "effective": each.effective,
                "proposal_dofv": pd.Series(each.proposed).mean(),
                "resampled_dofv": pd.Series(each.resampled).mean(),
            }
            for each in self._course
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("iteration")

    def ofv_curves(self) -> pd.DataFrame:
        """The `delta_ofv` at each `quantile` of a SIR's proposals and resamples, by `iteration`.

        `kind` is "Proposal" or "Resamples". The `reference` is the quantile of χ² with as many
        degrees of freedom as there are sampled parameters.
        """
        from scipy.special import chdtri

        levels = np.linspace(0.005, 0.995, 100)
        common = {"quantile": levels, "reference": chdtri(len(self.table), 1 - levels)}
        curves = [
            {"iteration": each.number, "kind": kind, "delta_ofv": np.quantile(rises, levels)}
            for each in self._course
            for kind, rises in (("Proposal", each.proposed), ("Resamples", each.resampled))
            if len(rises)
        ]
        return pd.concat([pd.DataFrame(each | common) for each in curves], ignore_index=True)

    @cached_property
    def _course(self) -> tuple[SirIteration, ...]:
        return sir_iterations(self.resamples) if self.resamples.kind == "SIR" else ()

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
    table = estimated_rows(run, resamples.values.columns.difference(resamples.held))
    weights = samples["weight"] * samples["status"].isin(kept)
    if _sir_failure(resamples, len(table)):
        weights *= 0
    used = samples.index.repeat(weights)
    bounded = table.index.drop(list(resamples.unbounded), errors="ignore")
    draws = back_transformed(run, resamples.values.loc[used, bounded]).astype(float)
    limits = pd.DataFrame(_interval(draws, resamples), bounded, ["lower", "upper"])
    table = table.assign(median=draws.median(), **limits, se=draws.std())
    table["rse"] = 100 * table["se"] / table["estimate"].abs().replace(0, np.nan)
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
    if len(draws) < FEWEST_FOR_INTERVAL or draws.empty:
        return np.full((draws.shape[1], 2), np.nan)
    method: Literal["averaged_inverted_cdf", "weibull"]
    method = "averaged_inverted_cdf" if resamples.kind == "SIR" else "weibull"
    return np.quantile(draws, [0.025, 0.975], axis=0, method=method).T


def precisions(run: Run) -> tuple[ResampledPrecision, ...]:
    """Summarise the bootstrap and then the SIR that are found near the run, if there are any."""
    return tuple(precision(run, each) for each in find_resamples(run).results)


def main_precision(run: Run) -> ResampledPrecision | None:
    """Choose the bootstrap or SIR for the parameter table, preferring one with enough draws."""
    usable = [each for each in precisions(run) if each.draws.size]
    return max(usable, key=lambda each: each.has_interval, default=None)


def bootstrap_findings(run: Run) -> list[str]:
    """Return the flags of the run's bootstrap, or raise a `DataError` if it has no bootstrap."""
    found = [each for each in precisions(run) if each.resamples.kind == "bootstrap"]
    if not found:
        raise DataError("There is no bootstrap beside the run.", remedy="It is not checked.")
    return list(findings(run, found[0]))


def findings(run: Run, result: ResampledPrecision) -> Iterator[str]:
    """Yield a sentence for each reason to distrust a bootstrap or a SIR.

    In a bootstrap they are too few usable fits, parameters that never moved from their initial
    values, and an OFV for the original data that differs from the run's.
    """
    own, used = result.resamples, len(result.draws)
    if own.kind == "SIR":
        yield from _sir_findings(run, result)
        return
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
    yield from other_optimum(run, "bootstrap", own.method, own.refit_ofv)


def has_drifted(iteration: SirIteration, n_parameters: int) -> bool:
    """Whether a SIR's resamples lie far from the estimates, as where the OFV has a plateau.

    Their mean ΔOFV is then far above that of χ², which is the number of parameters.
    """
    return bool(iteration.resampled.mean() > 2 * n_parameters + 3)


def _sir_failure(sir: Resamples, n_parameters: int) -> str:
    """Sentences on why a SIR by pkvpc did not converge; empty if it did, and for all else."""
    if not sir.iterations:
        return ""
    if has_drifted(last := sir.iterations[-1], n_parameters):
        why = (
            f"the mean ΔOFV of its resamples was {last.resampled.mean():.1f}, where about "
            f"{n_parameters} was expected"
        )
    elif last.effective < FEWEST_EFFECTIVE:
        why = f"its effective sample size was {last.effective:.0f}, below {FEWEST_EFFECTIVE}"
    else:
        return ""
    return (
        f"SIR did not converge: {why}. No estimates of uncertainty were derived from it. Either "
        "the samples were too few, or the data did not bound all parameters."
    )


def _sir_findings(run: Run, result: ResampledPrecision) -> Iterator[str]:
    own = result.resamples
    if failure := _sir_failure(own, len(result.table)):
        yield failure
    elif result.effective < AMPLE_EFFECTIVE:
        yield (
            f"The effective sample size of SIR was {result.effective:.0f}, so its confidence "
            "limits were imprecise."
        )
    if held := [relabelled(run, label) for label in estimated_rows(run, own.held)["label"]]:
        yield f"Parameters without effect on the OFV were not sampled by SIR: {first_few(held)}."
    loose = [relabelled(run, label) for label in estimated_rows(run, own.unbounded)["label"]]
    if loose and not failure:
        yield (
            "SIR gave no interval for parameters that the data did not bound, or that varied with "
            f"such parameters: {first_few(loose)}."
        )
    minimum = own.original_ofv if own.refit_ofv is None else own.refit_ofv
    if (fall := minimum - own.samples["ofv"].min()) > _LOWER_OFV:
        yield (
            f"A SIR sample had an OFV {fall:.2f} below that of the estimates, which were therefore "
            "not at the global minimum."
        )
    yield from other_optimum(run, "SIR", own.method, own.refit_ofv)
