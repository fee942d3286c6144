"""What lies outside the covariates and doses that were observed, and the words that say so."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pkvpc.evaluation.labels import item_in_sentence
from pkvpc.formatting import first_few, listed, plain, rounded, sentences, were
from pkvpc.run.memo import once_per_run
from pkvpc.run.observed_doses import FEWEST_REPEATED, ObservedDoses, observed_doses, sustained_rate
from pkvpc.run.roles.columns import baseline, column_roles, filled_values, is_categorical
from pkvpc.run.run import Run
from pkvpc.simulation.vocabulary import vocabulary
from pkvpc.stats.bins import Floats

MARK = "‡"
_ROUNDING = 0.005  # a limit that is rounded to three digits is still within the range
_WELL_BEYOND, _FEW = 0.1, 0.05
_STEADY_DOSES = 60


@dataclass(frozen=True, eq=False)
class Doses:
    """A series of planned doses into one compartment.

    Attributes
    ----------
    times, amounts
        The amounts are in the unit of AMT, and broadcast to the shape (subjects, times).
    compartment
        Its number, or 0 for the model's default.
    per
        The covariate, such as WT, by which the amounts were scaled to each subject.
    """

    times: Floats
    amounts: ArrayLike
    compartment: int = 0
    per: str | None = None

    @classmethod
    def repeated(
        cls,
        amount: ArrayLike,
        interval: float,
        n_doses: int = 0,
        compartment: int = 0,
        per: str | None = None,
    ) -> "Doses":
        """One `amount`, or one for each subject, given `n_doses` times. 0 means steady state."""
        times = interval * np.arange(n_doses or _STEADY_DOSES, dtype=float)
        return cls(times, np.reshape(amount, (-1, 1)), compartment, per)


@dataclass(frozen=True)
class Outside:
    """One way in which a prediction goes beyond the data.

    `item` is the covariate, AMT or TIME. `fraction` is that of the subjects who are outside.
    `planned` and `observed` are phrases, such as "body weight 20 kg" and "50 to 94 kg".
    """

    kind: Literal["range", "category", "route", "dose", "rate", "repetition", "follow-up"]
    item: str
    fraction: float
    planned: str
    observed: str

    def __str__(self) -> str:
        return f"{self.planned} (observed: {self.observed})"


@dataclass(frozen=True)
class Extrapolation:
    """How a prediction goes beyond the analysis data. It is false if it does not.

    `unchecked` names what the data set does not hold, and so could not be compared.
    """

    outside: tuple[Outside, ...] = ()
    unchecked: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.outside)

    def __or__(self, other: "Extrapolation") -> "Extrapolation":
        return Extrapolation(
            tuple(dict.fromkeys([*self.outside, *other.outside])),
            tuple(dict.fromkeys([*self.unchecked, *other.unchecked])),
        )

    def __str__(self) -> str:
        """All that is outside as one phrase, which is empty if nothing is."""
        return listed(dict.fromkeys(map(str, self.outside)))

    def marked(self, label: str) -> str:
        """Return the label of a row or a group, with the mark if it is an extrapolation."""
        return f"{label} {MARK}" if self else label

    def sentence(self, subject: str = "This prediction") -> str:
        """Say that `subject`, in the singular, extrapolates. It is empty if all is within range."""
        return sentences(
            f"{subject} extrapolates beyond the analysis data, to {self}." if self else "",
            self.unchecked_sentence,
        )

    @property
    def unchecked_sentence(self) -> str:
        if not self.unchecked:
            return ""
        return (
            f"The simulated {listed(self.unchecked)} {were(len(self.unchecked))} not compared "
            "with the analysis data, since no observed values were available."
        )


def footnote(rows: Mapping[str, Extrapolation] | Iterable[Extrapolation]) -> str:
    """Explain the mark under a table or a figure. It is empty if no row is marked.

    With a mapping, each reason follows the labels of the rows to which it applies.
    """
    if isinstance(rows, Mapping):
        labels: dict[str, list[str]] = {}
        for label, each in rows.items():
            labels.setdefault(str(each), []).append(label)
        reasons = [f"for {listed(names)}, {text}" for text, names in labels.items() if text]
    else:
        reasons = list(dict.fromkeys(str(part) for each in rows for part in each.outside))
    return f"{MARK} Extrapolated beyond the analysis data: {'; '.join(reasons)}." if reasons else ""


def extrapolation(
    run: Run, covariates: Mapping[str, ArrayLike] | None = None, doses: Sequence[Doses] = ()
) -> Extrapolation:
    """Compare the subjects and the doses of a prediction with those that were observed.

    `covariates` gives one value, or one for each simulated subject, by data item. Each is compared
    whether or not the model reads it. A population is outside a range if most of its subjects are,
    or if over 5% are well beyond it. A category counts if any subject has one that was not seen.

    `doses` are the series of one regimen. They are compared, compartment by compartment, in the
    amount of one administration, the amount per day, and whether doses were repeated at all.
    """
    values = {name: np.asarray(x, float).ravel() for name, x in (covariates or {}).items()}
    doses = [each for each in doses if np.any(each.amounts)]
    known = {name: _observed_values(run).get(name, np.empty(0)) for name in values}
    unchecked = [item_in_sentence(run, name) for name in values if not len(known[name])]
    outside = [_covariate(run, n, x, known[n]) for n, x in values.items() if len(known[n])]
    if doses and (run.records_if_known is None or not _observed_doses(run)):
        unchecked.append("dosing")
    elif doses:
        default, by_compartment = _default_compartment(run), dict[int, list[Doses]]()
        for each in doses:
            by_compartment.setdefault(each.compartment or default, []).append(each)
        for number, series in by_compartment.items():
            outside += _dosing(run, number, series, values)
    return Extrapolation(tuple(filter(None, outside)), tuple(unchecked))


def longer_follow_up(run: Run, planned: float, observed: float) -> Extrapolation:
    """Compare the time of a study's last visit with that of the endpoint's last observation."""
    if planned <= observed + _FEW * abs(observed):
        return Extrapolation()
    until, most = (vocabulary(run).moment(rounded(x, 4)) for x in (planned, observed))
    return Extrapolation(
        (Outside("follow-up", "TIME", 1, f"follow-up until {until}", f"until {most}"),)
    )


@once_per_run
def _observed_values(run: Run) -> dict[str, Floats]:
    """Return the distinct values of each data item in the subjects who have an observation."""
    if (records := run.records_if_known) is None:
        return {}
    is_observed = records["subject"].isin(records.loc[records["MDV"] == 0, "subject"])
    return {
        name: np.unique(filled_values(run, name)[is_observed].dropna().to_numpy(float))
        for name in column_roles(run)
        if name in records
    }


@once_per_run
def _observed_doses(run: Run) -> dict[int, ObservedDoses]:
    return observed_doses(run.records, _default_compartment(run), vocabulary(run).day or 0)


def _default_compartment(run: Run) -> int:
    structure = run.model.structure
    return structure.default_dose if structure.compartments else 1


def _covariate(run: Run, name: str, values: Floats, seen: Floats) -> Outside | None:
    """Compare the simulated `values` of a covariate with the distinct ones `seen` in the data."""
    values, column = values[~np.isnan(values)], run.settings.column(name)
    label, is_dose = item_in_sentence(run, name), column_roles(run)[name].kind == "dosing"
    if is_dose:
        values = values[values != 0]  # a placebo
    use = column_roles(run).uses.get(name)
    # A dose of 30 between those of 20 and 50 is no new category, if the code calculates with it.
    is_number = is_dose or (use is not None and not use.is_only_compared and not column.categories)
    if is_categorical(run, name) and not is_number:
        if not (is_new := ~np.isin(values, seen)).any():
            return None
        new, old = (
            (column.categories.get(x, plain(rounded(x, 6))) for x in each)
            for each in (np.unique(values[is_new]), seen)
        )
        planned = f"{label} {first_few(new, 3)}{_in_subjects(is_new)}"
        return Outside("category", name, float(is_new.mean()), planned, first_few(old))
    unit = f" {column.unit}" if column.unit else ""
    return _range(Outside("range", name, 0, label, ""), values, seen.min(), seen.max(), unit)


def _dosing(
    run: Run, compartment: int, series: list[Doses], covariates: Mapping[str, Floats]
) -> Iterator[Outside | None]:
    """Compare all the planned doses into one compartment with the observed ones."""
    words, observed = vocabulary(run), _observed_doses(run)
    if (seen := observed.get(compartment)) is None:
        into = (
            f"dosing into {listed(map(words.compartment, x))}" for x in ([compartment], observed)
        )
        yield Outside("route", "AMT", 1, *into)
        return
    times, amounts = _merged(series)
    unit = f" {words.dose}" if words.dose else ""
    if len(seen.amounts):
        # The highest of a subject's doses is what could be too high, or else too low.
        yield _amount(run, amounts.max(axis=1), seen, unit, series[0].per, covariates)
    if len(times) > seen.most_doses and seen.most_doses < FEWEST_REPEATED:
        most = "single doses" if seen.most_doses == 1 else "at most two doses"
        yield Outside("repetition", "AMT", 1, "repeated dosing", most)
    elif len(times) > 1 and seen.highest_rate > 0:
        span = words.day or seen.span
        unit += " per day" if words.day else f" per {words.duration(rounded(span))}"
        rates = span * sustained_rate(times, amounts, seen.span)
        kind = Outside("rate", "AMT", 0, "a total dose of", "")
        yield _range(kind, rates, -np.inf, span * seen.highest_rate, unit)


def _amount(
    run: Run,
    amounts: Floats,
    seen: ObservedDoses,
    unit: str,
    per: str | None,
    covariates: Mapping[str, Floats],
) -> Outside | None:
    """Compare the amounts of one administration, and those per unit of body size if so dosed.

    A small subject's dose is not too low if it is a studied one per unit of size.
    """
    kind, amounts = Outside("dose", "AMT", 0, "a dose of", ""), amounts.astype(float)
    low, high = seen.amounts.min(), seen.amounts.max()
    if not per or per not in covariates or not len(_observed_values(run).get(per, ())):
        return _range(kind, amounts[amounts > 0], low, high, unit)
    sizes = baseline(run, per)
    scaled = seen.amounts / sizes.where(sizes > 0).reindex(seen.amounts.index)
    per_unit = vocabulary(run).amount(1, per).removeprefix("1")
    by_size = _range(kind, amounts / covariates[per], scaled.min(), scaled.max(), per_unit)
    return by_size or _range(kind, amounts, -np.inf, high, unit)


def _merged(series: list[Doses]) -> tuple[Floats, Floats]:
    """Add up series of doses, as the times of a dose and amounts of shape (subjects, times)."""
    times = np.unique(np.concatenate([each.times for each in series]))
    total = np.zeros((max(len(np.atleast_2d(each.amounts)) for each in series), len(times)))
    for each in series:
        amounts = np.broadcast_to(each.amounts, (len(total), len(each.times)))
        np.add.at(total.T, np.searchsorted(times, each.times), amounts.T)
    is_given = total.any(axis=0)
    return times[is_given], total[:, is_given]


def _range(kind: Outside, values: Floats, low: float, high: float, unit: str) -> Outside | None:
    """Complete `kind`, whose `planned` holds a label, if `values` leave the observed range."""
    if not len(values):
        return None
    below, above = values < low - _ROUNDING * abs(low), values > high + _ROUNDING * abs(high)
    is_outside = below | above
    margins = _WELL_BEYOND * np.minimum(np.abs([low, high]), high - low)
    is_far = is_outside & ((values < low - margins[0]) | (values > high + margins[1]))
    if is_outside.mean() <= 0.5 and is_far.mean() <= _FEW:
        return None
    lowest, highest = _number(low), _number(high)
    if np.ptp(values) <= _ROUNDING * np.abs(values).max():
        planned = _number(float(np.median(values)))
    elif is_outside.all() and not (below.any() and above.any()):
        planned = f"{_number(values.min())} to {_number(values.max())}"
    else:
        sides = ((f"less than {lowest}", below), (f"more than {highest}", above))
        planned = " or ".join(text for text, side in sides if side.any())
    observed = lowest if lowest == highest else f"{lowest} to {highest}"
    return replace(
        kind,
        fraction=float(is_outside.mean()),
        planned=f"{kind.planned} {planned}{unit}{_in_subjects(is_outside)}",
        observed=(f"at most {highest}" if np.isinf(low) else observed) + unit,
    )


def _in_subjects(is_outside: np.ndarray) -> str:
    if is_outside.all():
        return ""
    return f" in {np.clip(is_outside.mean(), 0.01, 0.99):.0%} of subjects"


def _number(value: float) -> str:
    return plain(rounded(value, 4 if abs(value) >= 1000 else 3))
