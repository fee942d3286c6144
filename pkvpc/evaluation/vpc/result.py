"""A finished VPC, with everything that a figure or a caption says about it."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pkvpc.evaluation.vpc.study import Measure, Origin
from pkvpc.formatting import counted, listed, plain
from pkvpc.settings.schema import with_unit
from pkvpc.settings.vpc import VpcOptions
from pkvpc.stats.vpc import VpcStatistics

ENOUGH_REPLICATES = 500
UNVERIFIED = "Unverified: no NONMEM table has predictions by which to check the engine."
_TELLING_SHARE, _TELLING_COUNT = 0.02, 10  # of simulated values under the lowest observed one
_UNFAIR = (
    "The share of BLQ samples cannot be checked, and where many are lacking even a true model's "
    "bands can lie too high."
)
LEVELS = ["obs", "sim_lo", "sim_mid", "sim_hi"]


@dataclass(frozen=True, eq=False)
class View:
    """What one y axis can show, in the units of measurement.

    `n_not_positive` points have no place on a log axis, and `n_far` lie so far from the bands that
    they would flatten them. On a log axis, a band that reaches zero is drawn down to `floor`.
    """

    bands: pd.DataFrame
    points: pd.DataFrame
    n_not_positive: int
    n_far: int
    floor: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Vpc(VpcStatistics):
    """A visual predictive check of one endpoint; `bands` and `points` are on the scale of DV.

    `options` are those in force, of which pkvpc itself settled the ones named in `chosen`. `panels`
    gives each stratum's title, and `doses` the ``stratum`` and ``x`` of the doses to mark.
    `share_lower` of the simulated values lie under the `lowest` observed one.
    In a report's set, `omitted` says why other VPCs are missing.
    """

    name: str
    options: VpcOptions
    chosen: frozenset[str]
    measure: Measure
    x_label: str
    strata_label: str
    panels: Mapping[str, str]
    doses: pd.DataFrame
    origin: Origin
    is_mixture: bool
    lowest: float
    share_lower: float
    run_title: str
    inputs: tuple[Path, ...]
    why_uncorrected: str = ""
    omitted: tuple[str, ...] = ()

    @property
    def corrected(self) -> bool:
        return self.options.correction != "none"

    @property
    def title(self) -> str:
        return self._title("Prediction-corrected VPC" if self.corrected else "VPC")

    def _title(self, kind: str) -> str:
        by = f", by {in_sentence(self.strata_label)}" if self.strata_label else ""
        x = in_sentence(self.x_label.partition(" (")[0])
        return f"{kind} of {in_sentence(self.measure.label)} against {x}{by}"

    def caption(self, detail: str = "", *, kind: str = "") -> str:
        """The title, or that of another `kind` of figure, with a `detail` and the run."""
        title = self._title(kind) if kind else self.title
        return ", ".join(filter(None, [title, detail, self.run_title])) + "."

    @property
    def y_label(self) -> str:
        label = self.measure.label
        text = f"Prediction-corrected {in_sentence(label)}" if self.corrected else label
        return with_unit(text, self.measure.unit)

    @property
    def percentile_names(self) -> list[str]:
        return [_ordinal(percentile) for percentile in self.percentiles]

    @property
    def many_doses(self) -> bool:
        return self.doses["stratum"].value_counts().max() > 4

    @property
    def few_replicates(self) -> bool:
        return self.n_replicates < ENOUGH_REPLICATES

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know beyond the method: a sentence each."""
        notes = []
        if self.why_uncorrected:
            notes.append(f"The values are not corrected. {self.why_uncorrected}")
        if self.left_out:
            parts = (f"{counted(n, 'observation')} {why}" for why, n in self.left_out.items())
            notes.append(f"Left out of the observed and the simulated data: {listed(parts)}.")
        notes += filter(None, [self.blq_rule or self._hint_of_a_limit])
        if (redraws := self.origin.redraws).rejected:
            notes.append(
                f"The engine rejected {redraws.rejected:,} of {redraws.rejected + redraws.kept:,} "
                f"simulated subjects ({100 * redraws.share:.3g}%) after EXIT or an impossible "
                "parameter, and drew them again, which truncates the distribution of the ETAs."
            )
        if self.origin.unverified:
            notes.append(UNVERIFIED)
        if self.few_replicates:
            notes.append(
                f"With fewer than {ENOUGH_REPLICATES} replicates ({self.n_replicates}), the edges "
                "of the bands are imprecise."
            )
        if self.n_thin_bins:
            notes.append(
                f"The outer percentiles are uncertain in {counted(self.n_thin_bins, 'bin')} of "
                f"fewer than {self.enough_in_a_bin} observations."
            )
        return tuple(notes)

    @property
    def table(self) -> pd.DataFrame:
        """`bands`, with each bin's fraction BLQ before its percentiles if that `shows_blq`."""
        if self.blq is None or not self.shows_blq:
            return self.bands
        rows = pd.concat([self.blq.set_axis(self.bands.index[::3]), self.bands])
        return rows.sort_index(kind="stable", ignore_index=True)

    @property
    def shows_blq(self) -> bool:
        """Whether there is a limit, and all the samples below it are at hand."""
        return self.measure.limit is not None and self.measure.limit.censoring.complete

    @property
    def lloq(self) -> float | None:
        """The lowest limit in measured units, where the values have not been moved from it."""
        return self.measure.limit.levels[0] if self.measure.limit and not self.corrected else None

    @property
    def blq_rule(self) -> str:
        """The limit, and what is done with the values below it."""
        if (limit := self.measure.limit) is None or self.blq is None:
            return ""
        n = round((self.blq["obs"] * self.blq["n"]).sum())
        which = f"Observed values ({n:,}) and simulated values" if n else "Simulated values"
        rule = "are left out"
        if self.ranked:
            rule = "keep their rank, and a percentile that falls among them is not drawn"
        before = " before correction" if self.corrected else ""
        treated = f"{which} that are below the limit (BLQ){before} {rule}."
        unfair = "" if self.shows_blq else _UNFAIR
        return " ".join(filter(None, [self.measure.limit_sentence, limit.gap, treated, unfair]))

    @property
    def _hint_of_a_limit(self) -> str:
        if not is_telling(self.share_lower, len(self.points)):
            return ""
        lowest = self._unlogged(pd.Series([self.lowest])).iloc[0]
        return (
            f"{self.share_lower:.1%} of the simulated values lie under the lowest observation, "
            f"{lowest:.4g}. If samples below a limit were removed before the data set was made, "
            "the setting lloq leaves them out of the simulations too."
        )

    @property
    def measured(self) -> pd.DataFrame:
        """`bands` in the units of measurement, where DV is a logarithm."""
        return self.bands.assign(**{name: self._unlogged(self.bands[name]) for name in LEVELS})

    @property
    def suits_log_axis(self) -> bool:
        """Whether the medians are positive and the values span more than a threefold range."""
        bands = self.measured
        positive = bands.loc[bands["stat"] == "p50", "obs"].dropna() > 0
        return bool(positive.mean() >= 0.75 and bands["obs"].max() > 3 * bands["obs"].min())

    @property
    def prefers_log_axis(self) -> bool:
        """Whether a linear axis would flatten much of the figure, and few bands reach zero."""
        bands = self.measured
        medians = bands.loc[bands["stat"] == "p50", "obs"]
        flat = bands["obs"].max() > 4 * bands["obs"].median() or medians.max() > 20 * medians.min()
        return bool(self.suits_log_axis and flat and (bands["sim_lo"] <= 0).mean() < 1 / 6)

    @property
    def is_crowded_at_start(self) -> bool:
        """Whether half the automatic bins would lie in the first twentieth of a linear x axis."""
        bands = self.bands
        from_zero = self.options.bins is None and bands["bin_lo"].min() >= 0
        return bool(from_zero and bands["x"].median() < bands["bin_hi"].max() / 20)

    def view(self, *, log_y: bool) -> View:
        """The bands and points that a linear or a log axis shows."""
        bands, y = self.measured, self._unlogged(self.points["y"])
        if self.lloq is not None:
            bands[LEVELS[2:]] = bands[LEVELS[2:]].where(bands[LEVELS[2:]] >= self.lloq)
            bands["sim_lo"] = bands["sim_lo"].clip(lower=self.lloq)
        levels = bands[LEVELS].to_numpy().ravel()
        levels = levels[np.isfinite(levels)]
        if log_y and (levels > 0).any():
            low, high = levels[levels > 0].min() / 100, levels.max() * 100
        else:
            low, high = levels.min() - np.ptp(levels), levels.max() + np.ptp(levels)
        not_positive = (y <= 0) & log_y
        shown = y.between(low, high) & ~not_positive
        floor = None
        if log_y and (levels <= 0).any():
            floor = float(np.min([*levels[levels > 0], *y[shown]], initial=1e300) / 1.5)
            bands[LEVELS] = bands[LEVELS].where(bands[LEVELS] > 0)
            bands["sim_lo"] = bands["sim_lo"].fillna(floor)
        points = self.points.assign(y=y)[shown]
        far = ~shown & ~not_positive
        return View(bands, points, int(not_positive.sum()), int(far.sum()), floor)

    def _unlogged(self, values: pd.Series) -> pd.Series:
        return self.measure.log_base**values if self.measure.log_base else values

    @property
    def heading(self) -> str:
        return f"{self.title}: {counted(self.n_replicates, 'replicate')} {self.origin}."

    def as_dict(self) -> dict[str, Any]:
        """The entry of ``results.json``."""
        limit = self.measure.limit
        return {
            "name": self.name,
            "replicates": self.n_replicates,
            "origin": self.origin.text,
            "unverified": self.origin.unverified,
            "redrawn_subjects": self.origin.redraws.rejected,
            "correction": self.options.correction,
            "lloq": list(limit.levels) if limit else [],
            "bands": self.table,
        }

    def __repr__(self) -> str:
        table = self.table.to_string(index=False, float_format="{:.4g}".format, max_rows=60)
        return "\n".join([self.heading, table, *self.notes])

    def _repr_html_(self) -> str:
        heading, *notes = (f"<p>{html.escape(text)}</p>" for text in (self.heading, *self.notes))
        table = self.table.to_html(index=False, float_format="{:.4g}".format, max_rows=60, border=0)
        return "".join([heading, table, *notes])


def is_telling(share: float, n: int) -> bool:
    """Whether a `share` of simulated values under the lowest of `n` observations is not chance."""
    return share >= max(_TELLING_SHARE, _TELLING_COUNT / n)


def _ordinal(number: float) -> str:
    """A number as a rank.

    >>> [_ordinal(number) for number in (1.0, 2.5, 12.0, 92.0)]
    ['1st', '2.5th', '12th', '92nd']
    """
    endings = {1.0: "st", 2.0: "nd", 3.0: "rd"}
    return plain(number) + ("th" if 10 < number < 14 else endings.get(number % 10, "th"))


def in_sentence(label: str) -> str:
    """A label as it reads within a sentence.

    >>> in_sentence("Time after dose"), in_sentence("DV"), in_sentence("QTc")
    ('time after dose', 'DV', 'QTc')
    """
    word = re.split("[ -]", label)[0]
    return label[0].lower() + label[1:] if word[1:].isalpha() and word[1:].islower() else label
