"""Find the rules that fit a column's values at a study's doses, and rule out coincidences.

In a small study, sex may agree with the dose by chance. With dosing per kg, the amount is
proportional to body weight. Both columns must remain covariates.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pkvpc.run.roles import names
from pkvpc.run.roles.dosing_function import (
    ROUTE,
    SAME_VALUE,
    DoseCurve,
    DoseFeatures,
    Lookup,
    Proportion,
    quantity,
)
from pkvpc.run.roles.role import ColumnUse

MOST_LEVELS = 12
NEARLY_ALL = 0.95
ROUNDED_DOSE = 0.06  # relative error of a dose per kg whose amount was rounded
# The significance levels for agreement with the dosing: alone, and with supporting evidence.
BY_CHANCE, BY_CHANCE_IF_LIKELY = 0.01, 0.3
DATA_ERRORS = 0.02  # the fraction of subjects whose value may be a data error
_STRAIGHT = 0.999  # the correlation above which points lie on a line
_DAYS = (24.0, 1.0, 1440.0)  # the length of a day in hours, days and minutes
_FEATURES = ("amount", "interval", "compartment", "duration")
_COMBINED = (
    ROUTE,
    ("amount", "interval"),
    ("amount", *ROUTE),
    ("interval", *ROUTE),
    ("amount", "interval", *ROUTE),
)


@dataclass(frozen=True, eq=False)
class DosingEvidence:
    """The evidence on whether the column `name` is derived from the dosing.

    `values` has the column's value at each row of `doses`. Weaker evidence is accepted if the
    column `is_expected` to depend on the dosing, because of its name or a setting.
    """

    name: str
    use: ColumnUse
    is_expected: bool
    values: pd.Series
    doses: pd.DataFrame
    #: The study's columns that could be a body size, the one that doses were chosen by, if any,
    #: and the columns that the code reads.
    sizes: Sequence[str]
    dosed_per: str | None
    read: frozenset[str]
    #: The column's value in each subject who got no dose.
    undosed: pd.Series

    def proportions(self) -> tuple[Proportion, ...]:
        """Return a rule for each dose quantity to which the column is proportional."""
        if self.values.empty or not self.values.any() or self._is_named_trait:
            return ()
        quantities = ("amount", "daily", "rate", "interval", "frequency", "duration")
        rules = [rule for name in quantities if (rule := self._proportion(name, None))]
        if not rules:
            for size in self._sizes():
                rules = [rule for name in quantities[:3] if (rule := self._proportion(name, size))]
                if rules:
                    break
        return self._break_tie(rules)

    def lookups(self, chance: float) -> tuple[Lookup, ...]:
        """Return rules for the simplest dose quantities that determine a column with few values.

        A rule counts only if the probability of such agreement by coincidence is below `chance`.
        """
        if self._is_named_trait or not 2 <= self._cases["value"].nunique() <= MOST_LEVELS:
            return ()
        if self._differs_under_one_regimen:
            return ()
        singles = ["amount", "interval", *ROUTE]
        if self.doses["interval"].nunique() > 1 and self.doses["amount"].nunique() > 1:
            singles.append("daily")
        if self.doses["duration"].where(self.doses["duration"] > 0).nunique() > 1:
            singles += ["duration", "rate"]
        if rules := tuple(rule for name in singles if (rule := self._lookup((name,), chance))):
            return rules
        return next(((rule,) for group in _COMBINED if (rule := self._lookup(group, chance))), ())

    def curves(self) -> tuple[DoseCurve, ...]:
        """Return a rule for each dose quantity of which the column is a monotonic function."""
        if self._is_named_trait or (self.use.affects_volume and not self.is_expected):
            return ()
        cases = self._cases[self._cases["amount"] > 0]
        if cases["value"].nunique() <= MOST_LEVELS:
            return ()
        features = {name: cases[name].to_numpy(float) for name in cases}
        sizes = [size for size in self.sizes if size != self.values.name]
        for size in (None, *sizes) if self.use.is_read else (None,):
            rules = []
            for name in ("amount", "daily"):
                dose = quantity(features, name, size)
                points = _monotonic_points(dose, features["value"])
                if points is not None and self._is_effect_of_dose(points, features, sizes):
                    rules.append(DoseCurve(name, tuple(points.index), tuple(points), size))
            if rules:
                return tuple(rules)
        return ()

    def _is_effect_of_dose(
        self, points: pd.Series, features: DoseFeatures, sizes: Sequence[str]
    ) -> bool:
        """Whether the column was derived from the dose, and not the dose chosen by the column.

        `points` has the column's values, indexed by the dose.
        """
        dose, values = points.index.to_numpy(), points.to_numpy()
        is_logarithm = any(np.allclose(values, log(dose), atol=0.01) for log in (np.log, np.log10))
        if self.is_expected or is_logarithm:
            return True
        for size in sizes:
            is_copy = np.allclose(features[size], features["amount"], rtol=SAME_VALUE)
            if not is_copy and _monotonic_points(features[size], features["value"]) is not None:
                return False
        # A straight line is a dosing formula, such as Calvert's, unless it only centres the dose.
        is_straight = abs(np.corrcoef(dose, values)[0, 1]) > _STRAIGHT
        is_centred = np.ptp(values - dose) < SAME_VALUE * np.ptp(dose)
        return bool(not is_straight or is_centred or self.use.affects_only_input)

    @property
    def resembles_exposure(self) -> bool:
        """Whether the column is about proportional to the dose, with scatter, as an AUC is."""
        if self._is_named_trait or self.use.affects_volume or self.name == self.dosed_per:
            return False
        values = self.values.to_numpy()
        if self.values.nunique() <= MOST_LEVELS or values.min() <= 0:
            return False
        for name in ("amount", "daily"):
            dose = quantity(self._features, name)
            if dose.min() > 0 and dose.max() >= 2 * dose.min():
                slope = np.polyfit(np.log(dose), np.log(values), 1)[0]
                correlation = np.corrcoef(np.log(dose), np.log(values))[0, 1]
                if abs(slope - 1) < 0.3 and correlation > 0.5:
                    return True
        return False

    @property
    def _differs_under_one_regimen(self) -> bool:
        """Whether identically dosed subjects differ in the column, as in most covariates."""
        keys = [*_FEATURES, *filter(None, [self.dosed_per])]
        counts = self._cases.groupby([*keys, "value"]).size()
        agreeing = counts.groupby(level=keys).max().sum()
        return bool(counts.sum() - agreeing > 2 * DATA_ERRORS * len(self._cases))

    @property
    def _is_named_trait(self) -> bool:
        """Whether the column is named like SEX or WT, and so is a cause of the dose if anything."""
        is_named = names.SUBJECT_TRAIT.fullmatch(self.name)
        return bool(is_named) and not (self.use.affects_only_input or self.is_expected)

    @cached_property
    def _features(self) -> dict[str, NDArray[np.float64]]:
        return {name: self.doses[name].to_numpy(float) for name in self.doses}

    def _sizes(self) -> Iterator[str]:
        """Yield the body sizes for which the column may be the dose per unit, best fit first."""
        if not self.values.min() > 0:
            return iter(())
        errors = {}
        for size in self.sizes:
            total = self.values.to_numpy() * self._features[size]
            if size != self.values.name and self._is_dose_per(size):
                errors[size] = min(
                    _scatter(total, quantity(self._features, name)) for name in ("amount", "daily")
                )
        return iter(sorted((s for s in errors if errors[s] < ROUNDED_DOSE), key=errors.__getitem__))

    def _is_dose_per(self, size: str) -> bool:
        """Tell whether the column is the dose per unit of `size`, and not the size itself.

        The product of the two is the amount in either case.
        """
        if self.is_expected:
            return True
        if self.use.affects_volume or names.MEASUREMENT.fullmatch(self.name):
            return False
        if names.MEASUREMENT.fullmatch(size):
            return True
        if self.doses["amount"].nunique() > few_levels(self.doses):  # a few doses per kg
            return self.values.nunique() < self.doses[size].nunique()
        # A few flat doses. The dose per kg varies with them as well as with the weight.
        spread, other = np.log(self.values).std(), np.log(self.doses[size]).std()
        if math.isclose(spread, other, rel_tol=0.1):
            # Clearance and AUC multiply to the amount too, but a model does not read both.
            is_plausible = self.use.affects_only_input or size in self.read
            return is_plausible and bool(self.values.median() < self.doses[size].median())
        return bool(spread > other)

    def _proportion(self, name: str, size: str | None) -> Proportion | None:
        """Fit the column as a multiple of the dose quantity `name`; None if it is not one."""
        dose, values = quantity(self._features, name, size), self.values.to_numpy()
        is_known = np.isfinite(dose) & (dose > 0)
        factor = float(np.median(values[is_known] / dose[is_known])) if is_known.any() else 0
        if factor <= 0:
            return None
        tolerance = ROUNDED_DOSE if size else SAME_VALUE / 4
        days = _DAYS if name in ("daily", "frequency") else (1.0,)
        day = next((day for day in days if _is_unit(factor / day, tolerance)), math.nan)
        if math.isnan(day):
            rule = Proportion(name, float(f"{factor:.6g}"), size)
        else:
            rule = Proportion(name, day * 10.0 ** round(math.log10(factor / day)), size, day)
        expected = rule.at(self._features)
        agrees = np.isclose(values, expected, rtol=tolerance, atol=0)
        # Each subject counts once for each value, however many doses they had.
        cases = pd.DataFrame({"subject": self._features["subject"], "value": values, "ok": agrees})
        if agrees.mean() < 0.5 or cases.drop_duplicates()["ok"].mean() < NEARLY_ALL:
            return None
        return rule if self._is_credible(rule, self.values[agrees].nunique()) else None

    def _is_credible(self, rule: Proportion, n_levels: int) -> bool:
        """Whether a column that is proportional to the dose, by `rule`, really derives from it.

        It may instead agree by coincidence, if it has few distinct values (`n_levels`), or be
        the body size by which the doses were chosen.
        """
        is_unit = not math.isnan(rule.day)
        is_equal = is_unit and rule.factor == rule.day
        if n_levels == 1:  # a constant is proportional to any other
            is_amount = rule.name in ("amount", "daily") and self.values.median() != 1
            return (is_equal and is_amount) or (is_unit and self.is_expected)
        if self.use.is_only_compared and not is_unit:  # the codes of dose groups
            return False
        if self.is_expected:
            return True
        if rule.size:
            return is_unit and self.values.max() > 1.2 * self.values.min()
        if n_levels > few_levels(self.doses) and rule.name in ("amount", "daily", "rate"):
            by_subject = self.values.groupby(self.doses["subject"])
            has_steps = (by_subject.max() > 1.4 * by_subject.min()).mean() > 0.2
            if self.use.affects_volume:
                return False
            return is_equal or has_steps or self.use.affects_only_input
        # Two levels, such as the codes 1 and 2, are easily in the ratio of two doses.
        return is_equal or n_levels > 2 or (is_unit and self.values.max() > 2)

    def _break_tie(self, rules: list[Proportion]) -> tuple[Proportion, ...]:
        """Choose among rules that fit equally, as they do in a study with one dosing interval."""
        by_name = {rule.name: rule for rule in rules}
        if names.DAILY_DOSE.fullmatch(self.name):
            if "daily" in by_name:
                return (by_name["daily"],)
            if "amount" in by_name and np.isinf(self._features["interval"]).all():
                amount = by_name["amount"]  # single doses do not show how long a day is
                return (amount, replace(amount, name="daily", day=1.0))
        exact = [rule for rule in rules if rule.factor == rule.day]
        rules = exact or [rule for rule in rules if not math.isnan(rule.day)] or rules
        amounts = [rule for rule in rules if rule.name == "amount"]
        return tuple(amounts if amounts and names.SINGLE_DOSE.fullmatch(self.name) else rules)

    @cached_property
    def _cases(self) -> pd.DataFrame:
        """Each subject's distinct doses with the column's `value`; undosed subjects at amount 0."""
        cases = self.doses.assign(value=self.values)
        cases = cases.drop_duplicates(["subject", *_FEATURES, "value"])
        undosed = self.undosed.dropna()
        if undosed.nunique() != 1:
            return cases
        placebo = pd.DataFrame({"subject": undosed.index, "value": undosed, "amount": 0.0})
        return pd.concat([cases, placebo.assign(**dict.fromkeys(self.sizes, 1.0))])

    def _lookup(self, group: tuple[str, ...], by_chance: float) -> Lookup | None:
        """Build a table that gives the column's value from the dose quantities in `group`.

        Returns None if they do not determine the column, if it merely cuts a body size into
        ranges, or if the probability of such agreement by coincidence is `by_chance` or more.
        """
        cases = self._cases if group == ("amount",) else self._cases.dropna(subset="compartment")
        features = {name: cases[name].to_numpy(float) for name in cases}
        size = self.dosed_per if {"amount", "daily", "rate"} & set(group) else None
        # With doses per kg, a threshold of the amount is as likely one of body weight.
        for per in (size, None) if size and self.use.affects_only_input else (size,):
            keys = {name: _significant(quantity(features, name, per)) for name in group}
            table = pd.DataFrame(keys | {key: features[key] for key in ("subject", "value")})
            table = _without_data_errors(table.dropna().drop_duplicates(), group)
            cells = table.drop_duplicates([*group, "value"]).sort_values(list(group))
            if cells.duplicated(list(group)).any() or cells["value"].nunique() < 2:
                continue
            chance = _chance(table, group)
            if len(group) == 1 and _is_in_blocks(cells["value"]):
                chance = min(chance, _chance_of_order(table["value"]))
            is_weak = chance >= BY_CHANCE or len(cells) > few_levels(self.doses)
            if is_weak and not (per or self.is_expected) and self._is_band_of(self.sizes):
                continue
            is_of_input = self.is_expected or self.use.affects_only_input
            if not is_of_input and self._is_band_of(self._measurements):
                continue
            if chance < by_chance:
                known = tuple(map(tuple, cells[list(group)].to_numpy().tolist()))
                return Lookup(group, known, tuple(cells["value"].tolist()), per)
        return None

    @cached_property
    def _measurements(self) -> list[str]:
        """The body sizes that are known to describe the subject, unlike an AUC or a dose per kg."""

        def is_derived_from_dose(name: str) -> bool:
            values, features = self._features[name], self._features
            return any(
                _monotonic_points(quantity(features, kind, size), values) is not None
                for kind in ("amount", "daily")
                for size in (None, *self.sizes)
                if size != name
            )

        return [
            name
            for name in self.sizes
            if names.MEASUREMENT.fullmatch(name)
            or (name in self.read and not is_derived_from_dose(name))
        ]

    def _is_band_of(self, sizes: Sequence[str]) -> bool:
        """Tell whether the column cuts one of `sizes` into ranges, as child and adult cut age."""
        amounts = self._features["amount"]
        for name in sizes:
            size = self.doses[name]
            is_size = size.nunique() > max(few_levels(self.doses), self.values.nunique())
            is_copy = np.allclose(size, amounts, rtol=SAME_VALUE)
            if is_size and not is_copy and _is_in_blocks(self.values[size.sort_values().index]):
                return True
        return False


def _monotonic_points(x: NDArray[np.float64], y: NDArray[np.float64]) -> pd.Series | None:
    """Return `y` indexed by the distinct positive `x`, if `y` is a monotonic function of `x`.

    A few data errors are left out. The result is None for any other relation.
    """
    is_known = np.isfinite(x) & (x > 0) & np.isfinite(y)
    if is_known.mean() < NEARLY_ALL:
        return None
    order = np.argsort(x[is_known], kind="stable")
    x, y = x[is_known][order], y[is_known][order]
    steps = np.diff(y)
    direction = 1 if (steps > 0).sum() >= (steps < 0).sum() else -1
    is_wrong = (direction * steps < 0) | ((np.diff(x) == 0) & (steps != 0))
    if is_wrong.sum() > 2 * DATA_ERRORS * np.count_nonzero(steps):
        return None
    is_kept = ~(np.r_[is_wrong, False] | np.r_[False, is_wrong])
    points = pd.Series(y[is_kept]).groupby(x[is_kept]).first()
    return points if points.nunique() > MOST_LEVELS else None


def _is_in_blocks(values: pd.Series) -> bool:
    """Tell whether each distinct value occupies one unbroken run of the series."""
    return bool((values.diff() != 0).sum() == values.nunique())


def _without_data_errors(table: pd.DataFrame, group: tuple[str, ...]) -> pd.DataFrame:
    """Drop the rare subjects whose value differs from that of others with the same dosing."""
    allowed = min(DATA_ERRORS * len(table), table["value"].value_counts().min() / 10)
    if not allowed >= 1:
        return table
    counts = table.groupby([*group, "value"])["subject"].transform("size")
    is_error = counts < counts.groupby([table[name] for name in group]).transform("max")
    return table[~is_error] if is_error.sum() <= allowed else table


def few_levels(doses: pd.DataFrame) -> float:
    """Return the largest number of distinct values with which a column can code dose groups."""
    return min(MOST_LEVELS, doses["subject"].nunique() / 2)


def _chance(table: pd.DataFrame, group: tuple[str, ...]) -> float:
    """Return the probability that randomly assigned values agree within every kind of dose."""
    fractions = table["value"].value_counts(normalize=True).to_numpy()
    sizes = table.groupby(list(group)).size().to_numpy()
    return float(np.prod((fractions ** sizes[:, None]).sum(axis=1)))


def _chance_of_order(values: pd.Series) -> float:
    """Return the probability that a random order puts each distinct value into one run."""
    counts = values.value_counts().tolist()
    blocks = math.lgamma(len(counts) + 1) + sum(math.lgamma(n + 1) for n in counts)
    return math.exp(blocks - math.lgamma(sum(counts) + 1))


def _is_unit(factor: float, tolerance: float = 1e-9) -> bool:
    """Tell whether a factor is a power of 1,000, as from a change of units, or is 1."""
    return abs(factor / 1000.0 ** round(math.log(factor, 1000)) - 1) <= tolerance


def _scatter(values: NDArray[np.float64], expected: NDArray[np.float64]) -> float:
    """Return the mean relative deviation of `values` from proportionality to `expected`."""
    is_known = (values > 0) & (expected > 0)
    logs = np.log(values[is_known] / expected[is_known])
    return float(np.abs(logs - np.median(logs)).mean()) if len(logs) else math.inf


def _significant(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to three significant digits."""
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([float(f"{value:.3g}") for value in distinct])[places]
