"""A finished VPC of a continuous endpoint, with the titles, notes and axes of its figure."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import pandas as pd

from pkvpc.formatting import (
    capitalised,
    in_sentence,
    listed,
    ordinal,
    with_unit,
)
from pkvpc.predictive.continuous import wording, x_axis, y_axis
from pkvpc.predictive.continuous.y_axis import AxisView
from pkvpc.predictive.quantification_limits import Limit
from pkvpc.predictive.result import PredictiveCheck
from pkvpc.stats.vpc import LEVELS, VpcStatistics, with_outside

_FEWEST_FOR_TAILS = 10  # observations in a bin
_RUN_TOGETHER = 0.7  # the fraction of the outer bands that overlap the median's


@dataclass(frozen=True, eq=False, repr=False)
class Vpc(PredictiveCheck, VpcStatistics):
    """A visual predictive check of a continuous endpoint.

    The statistics, such as `bands`, are described in `VpcStatistics` and are on the scale of DV.
    The name, the options and the origin of the replicates are described in `PredictiveCheck`.

    Attributes
    ----------
    doses
        The ``stratum`` and ``x`` of each dose to mark.
    thinning
        A note on why a replicate can lack records, as after a simulated dropout.
    lowest, fraction_below_lowest
        The lowest observed value, and the fraction of the simulated values that lie below it.
    uncorrected
        With ``side_by_side``, the same VPC without correction.
    why_uncorrected
        The reason why the default prediction correction was not made, if it was not.
    pred_floor
        The value, on the scale of DV, to which lower predictions were raised for the correction.
    omitted
        In a report, the reasons why other VPCs are missing.
    """

    doses: pd.DataFrame
    is_mixture: bool
    thinning: str
    lowest: float
    fraction_below_lowest: float
    uncorrected: "Vpc | None" = None
    why_uncorrected: str = ""
    pred_floor: float | None = None
    omitted: tuple[str, ...] = ()

    @property
    def corrected(self) -> bool:
        """Whether the values are prediction-corrected or reference-corrected."""
        return self.options.correction != "none"

    @property
    def is_binless(self) -> bool:
        return self.options.method == "binless"

    @property
    def treatment(self) -> str:
        """The correction as an adjective, such as "Prediction-corrected" or "Uncorrected"."""
        if not self.corrected:
            return "Uncorrected"
        if self.options.reference:
            return "Reference-corrected"
        if self.options.variability:
            return "Prediction- and variability-corrected"
        return "Prediction-corrected"

    @property
    def sides(self) -> list["Vpc"]:
        """The VPCs to draw from left to right: the uncorrected one, if any, and then this one."""
        return [self.uncorrected, self] if self.uncorrected else [self]

    @property
    def title(self) -> str:
        kinds = [each.treatment.lower() for each in self.sides if self.corrected]
        words = " ".join(filter(None, [listed(kinds), "binless" if self.is_binless else "", "VPC"]))
        return self.title_of(capitalised(words))

    def title_of(self, kind: str) -> str:
        """Complete a title that starts with `kind`, by adding the endpoint, x axis and strata."""
        return f"{kind} of {in_sentence(self.endpoint.title)} versus {self.x_name}{self.scope}"

    @property
    def y_label(self) -> str:
        label = self.endpoint.title
        text = f"{self.treatment} {in_sentence(label)}" if self.corrected else label
        text = label if self.uncorrected else text
        return with_unit(text, self.endpoint.unit)

    @property
    def percentile_names(self) -> list[str]:
        return [ordinal(percentile) for percentile in self.percentiles]

    @property
    def many_doses(self) -> bool:
        """Whether any stratum has more than four doses to mark."""
        return self.doses["stratum"].value_counts().max() > 4

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what a reader must know about this VPC beyond its method."""
        return wording.full_notes(self)

    @property
    def correction_note(self) -> str:
        """A sentence that names the form of the correction."""
        return wording.correction_note(self)

    def axis_notes(self, *, log_y: bool, points: bool = True) -> list[str]:
        """Sentences on whatever a linear or a logarithmic y axis cuts off or cannot show."""
        return self.view(log_y=log_y).notes(points=points)

    def brief_notes(self, *, log_y: bool, points: bool = True) -> list[str]:
        """The least that a figure must say: the correction, and what is excluded or cut off."""
        return wording.brief_notes(self, log_y=log_y, points=points)

    @property
    def hints(self) -> tuple[str, ...]:
        """Advice to the analyst on the settings, which a final report leaves out."""
        return wording.hints(self)

    @property
    def blq_rule(self) -> str:
        """Sentences on the limits of quantification, and on how censored values were treated."""
        return wording.censoring_rule(self)

    @property
    def checked_limits(self) -> list[Limit]:
        """The limits for which the observed fraction censored can be compared with the simulated.

        That needs all the censored samples. The conventions of other tools compare it regardless.
        """
        anyway = self.options.convention != "pkvpc"
        return [limit for limit in self.endpoint.limits if anyway or limit.censoring.complete]

    @property
    def checked_fractions(self) -> pd.DataFrame:
        """The rows of `fractions` (the fraction censored in each bin) for the `checked_limits`."""
        stats = [limit.censoring.stat for limit in self.checked_limits]
        return self.fractions[self.fractions["stat"].isin(stats)].reset_index(drop=True)

    def fractions_past(self, limit: Limit) -> pd.DataFrame:
        """Return the rows of `fractions` (the fraction censored in each bin) for one limit."""
        return self.fractions[self.fractions["stat"] == limit.censoring.stat]

    @property
    def table(self) -> pd.DataFrame:
        """The rows of `bands`, with each bin's fractions censored before its percentiles.

        With ``side_by_side``, a column ``correction`` tells the two VPCs apart.
        """
        return self.exported.drop(columns="outside")

    @property
    def exported(self) -> pd.DataFrame:
        """`table`, with a column ``outside``: ``above`` or ``below`` if ``obs`` leaves its band."""
        tables = [
            _table_of_one_side(each).assign(correction=each.options.correction)
            for each in self.sides
        ]
        return (
            pd.concat(tables, ignore_index=True) if self.uncorrected else _table_of_one_side(self)
        )

    @property
    def measured(self) -> pd.DataFrame:
        """`bands` in the units of measurement: back-transformed, if DV is a logarithm."""
        return self.bands.assign(**{name: self.unlogged(self.bands[name]) for name in LEVELS})

    @property
    def suits_log_axis(self) -> bool:
        """Whether a log y axis is worth offering, which is weaker than `prefers_log_axis`.

        Three quarters of the observed medians must be positive, and the percentiles must span
        over a threefold range.
        """
        bands = self.measured
        positive = bands.loc[bands["stat"] == "p50", "obs"].dropna() > 0
        return bool(positive.mean() >= 0.75 and bands["obs"].max() > 3 * bands["obs"].min())

    @property
    def prefers_log_axis(self) -> bool:
        """Whether a linear axis would flatten troughs or a tail, and a log axis loses little."""
        if self.options.log_y is not None:
            return self.options.log_y
        is_additive = self.options.correction == "pred-additive"
        return not is_additive and y_axis.suits_log_best(self.measured[self.is_drawn])

    @cached_property
    def is_drawn(self) -> pd.Series:
        """For each row of `bands`, whether the figure draws it.

        Automatic bins after the last with three quantified observations are not drawn, unless
        censored values keep their rank.
        """
        if self.ranked or "bins" not in self.chosen:
            return pd.Series(True, index=self.bands.index)
        return x_axis.up_to_last_quantified(self.bands, self.fractions)

    @cached_property
    def x_start(self) -> float:
        """The start of the x axis, which a few samples long before the dose do not stretch."""
        if self.options.has_fixed_bins:
            return float(self.bands["bin_lo"].min())
        return x_axis.start_of(self.bands[self.is_drawn], self.points["x"])

    @cached_property
    def x_end(self) -> float:
        """The end of the x axis, which a few late samples do not stretch."""
        bands = self.bands[self.is_drawn]
        if self.options.has_fixed_bins:
            return float(bands["bin_hi"].max())
        return x_axis.end_of(bands, self.points["x"])

    @cached_property
    def x_windows(self) -> list[tuple[float, float]]:
        """The ends of the sampled profiles that get a panel each, if the rest of x is empty."""
        is_plain = not (self.options.stratify or self.options.side_by_side or self.is_binless)
        if not is_plain or "bins" not in self.chosen or self.doses["x"].nunique() < 2:
            return []
        return x_axis.windows(self.bands[self.is_drawn], self.points["x"])

    @property
    def has_root_axis(self) -> bool:
        """Whether the x axis has a square-root scale, to make room for the early samples."""
        if self.options.has_fixed_bins or self.bands["bin_lo"].min() < 0 or self.x_windows:
            return False
        if self.is_binless:
            return bool(self.points["x"].median() < self.x_end / 20)
        return x_axis.is_crowded_at_start(self.bands[self.is_drawn], self.x_end)

    @property
    def shares_x_axis(self) -> bool:
        """Whether each stratum would fill at least half of an x axis that they all share."""
        ends = self.bands[self.is_drawn].groupby("stratum")["x"].agg(low="min", high="max")
        whole = ends["high"].max() - ends["low"].min()
        return bool((ends["high"] - ends["low"]).min() >= whole / 2)

    def shares_y_axis(self, *, log_y: bool) -> bool:
        """Whether the panels have one y axis, since no stratum would be pressed flat on it."""
        bands = self.measured[self.is_drawn]
        return self.options.side_by_side or y_axis.fill_a_shared_axis(bands, log_y=log_y)

    @cached_property
    def draws_median_only(self) -> bool:
        """Whether the bins hold so few observations that the three bands would run together."""
        is_default = "pi" in self.chosen and self.options.style == "ci" and not self.is_binless
        medians, others = (rows for _, rows in self.bands.groupby(self.bands["stat"] != "p50"))
        if not is_default or medians["n"].median() >= _FEWEST_FOR_TAILS:
            return False
        pairs = others.merge(medians, on=["stratum", "bin"], suffixes=("", "_median"))
        overlap = pairs["sim_lo"].lt(pairs["sim_hi_median"]) & pairs["sim_hi"].gt(
            pairs["sim_lo_median"]
        )
        return bool(overlap.mean() > _RUN_TOGETHER)

    def view(self, *, log_y: bool) -> AxisView:
        """Select the bands, points and limits to draw on a linear or a logarithmic y axis."""
        if log_y not in self._views:
            self._views[log_y] = self._view(log_y=log_y)
        return self._views[log_y]

    @cached_property
    def _views(self) -> dict[bool, AxisView]:
        return {}

    def _view(self, *, log_y: bool) -> AxisView:
        low, high = (
            limit.levels[end] if limit and not self.corrected else None
            for limit, end in ((self.endpoint.limit, 0), (self.endpoint.upper, -1))
        )
        points = self.points.assign(y=self.unlogged(self.points["y"]))
        bands = self.measured.assign(outside=self.outside)[self.is_drawn]
        bands = bands[bands["stat"] == "p50"] if self.draws_median_only else bands
        if self.x_windows:
            is_inside = sum(points["x"].between(*ends) for ends in self.x_windows) > 0
            points = points.assign(x=points["x"].where(is_inside))
        x_ends = self.x_start, self.x_end
        fitted = partial(y_axis.view_of, lloq=low, uloq=high, log_y=log_y, x_ends=x_ends)
        if self.shares_y_axis(log_y=log_y):
            view = fitted(bands, points)
        else:
            strata = bands.groupby("stratum", sort=False)
            view = y_axis.stratum_by_stratum(
                [fitted(rows, points[points["stratum"] == name]) for name, rows in strata],
                log_y=log_y,
            )
        if self.is_binless:
            curves = x_axis.broken_at_gaps(view.bands)
        else:
            curves = x_axis.joined(view.bands, by_profile=self.doses["x"].nunique() > 1)
        hidden = int((~self.is_drawn).sum()) // len(self.percentiles)
        return replace(view, bands=curves, n_hidden_bins=hidden)

    def unlogged(self, values: pd.Series) -> pd.Series:
        """Convert values from the scale of DV to the units of measurement."""
        return self.endpoint.log_base**values if self.endpoint.log_base else values

    def as_dict(self) -> dict[str, object]:
        """Return the VPC's entry in ``results.json``."""
        lower, upper = self.endpoint.limit, self.endpoint.upper
        return super().as_dict() | {
            "correction": self.options.correction,
            "options": self.options.model_dump(exclude_defaults=True),
            "smoothing": self.smoothing,
            "lloq": list(lower.levels) if lower else [],
            "uloq": list(upper.levels) if upper else [],
        }


def _table_of_one_side(result: Vpc) -> pd.DataFrame:
    """Tabulate one VPC's bands and fractions censored, in the order of its strata and bins."""
    bands = result.bands.assign(outside=result.beyond)
    if not result.checked_limits:
        return bands
    rows = pd.concat([with_outside(result.checked_fractions), bands], ignore_index=True)
    stratum = rows["stratum"].map({key: n for n, key in enumerate(result.panels)})
    keys = rows.assign(stratum=stratum, bin=0 if result.is_binless else rows["bin"])
    return rows.loc[keys.sort_values(["stratum", "bin"]).index].reset_index(drop=True)
