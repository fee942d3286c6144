"""Each subject's first maintenance regimen, as it was planned at the start.

A dosing history mixes the protocol with what befell the subject. The two are told apart among the
subjects who started alike: a change that nearly all of them made at the same dose was planned, as
that after a loading dose is. Any other change is ignored, and so is the end of a subject's dosing.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from pkvpc.formatting import rounded
from pkvpc.run.regimens import administrations, round_gap
from pkvpc.stats.bins import Floats

_DOSES = 64  # of each subject, which are searched for the start of maintenance
_LONGEST_LOADING = 5  # doses
FEWEST_ALIKE = 5  # subjects with one first dose, from which they show a plan of their own
_FEWEST_REPEATS = 3  # two doses may be those of a crossover
_NEARLY_ALL, _SOME, _FEW = 0.8, 1 / 3, 0.1  # fractions of the subjects who started alike
# Differences, as logarithms of ratios, within which two amounts or two intervals are the same.
_SAME_AMOUNT, _SAME_RATIO, _SAME_GAP = np.log([1.12, 1.05, 1.2])


@dataclass(frozen=True, eq=False)
class _Histories:
    """The first doses of some subjects, as arrays of shape (subjects, doses) padded with NaN.

    `gap` is the time to the next dose, and `stated` is II where the dose's record repeats it.
    `run` counts the doses since the last reset.
    """

    amount: Floats
    route: Floats
    gap: Floats
    stated: Floats
    occasion: Floats
    run: Floats

    def take(self, chosen: np.ndarray) -> "_Histories":
        return _Histories(*(array[chosen] for array in vars(self).values()))

    @property
    def repeats(self) -> np.ndarray:
        """Whether each subject had repeated doses."""
        return (self.run >= _FEWEST_REPEATS).sum(axis=1) > 0


def maintenance_regimens(records: pd.DataFrame, study: pd.Series) -> pd.DataFrame:
    """Find the first maintenance regimen of each dosed subject, as a row per `subject`.

    `study` has a code for each subject, which those in different studies or arms do not share.

    Returns
    -------
    amount, interval
        The regimen. The interval of a single dose is infinite. Either is NaN where the subject
        left too early to show which of several regimens was theirs.
    occasion
        The record of such a dose: the subject's own, or that of a subject with a like regimen.
    first, start
        The record and the time of the subject's first dose.
    lead_in
        The number of loading or titration doses before it.
    cycle
        The number of doses in a repeating pattern, such as five days a week, whose mean amount and
        interval the regimen has; or 0.
    assigned
        Whether the regimen was taken from those who started alike, as the subject did not get it.
    doubtful
        Whether those who started alike split early between amounts, by plan or by reductions.
    """
    given = administrations(records)
    first = given.groupby("subject").first()
    histories = _histories(given)
    earlier, later = histories.gap[:, :-1], histories.gap[:, 1:]
    regular = (earlier + later)[_same(earlier, later, _SAME_GAP)] / 2
    nominal = _clusters(regular, _SAME_AMOUNT).index.map(round_gap).to_numpy(float)
    setting = first.groupby([study.reindex(first.index).fillna(-1), "route"]).ngroup().to_numpy()
    alike = first.groupby([setting, "amount"]).ngroup()
    is_rare = (alike.map(alike.value_counts()) < FEWEST_ALIKE).to_numpy()
    cohorts, parts = np.where(is_rare, -1 - setting, alike), []
    for cohort in np.unique(cohorts):
        own = cohorts == cohort
        peers = own if own.sum() >= FEWEST_ALIKE else setting == setting[own][0]
        found = _regimens(histories.take(own), histories.take(peers), nominal)
        parts.append(found.set_axis(first.index[own]))
    regimens = pd.concat(parts).sort_index().assign(first=first["occasion"], start=first["TIME"])
    return regimens.astype({"occasion": int})


def _histories(given: pd.DataFrame) -> _Histories:
    """Expand ADDL and steady states into single doses, and keep each subject's first ones."""
    is_steady, is_train = given["SS"] > 0, (given["ADDL"] > 0) | (given["SS"] > 0)
    counts = np.maximum(given["ADDL"] + 1, is_steady * (_LONGEST_LOADING + 1)).clip(1, _DOSES)
    given = given.assign(
        stretch=(given["period"].diff().ne(0) | given["SS"].isin([1, 3])).cumsum(),
        stated=given["II"].where(given["II"] > 0),
    )
    doses = given.loc[given.index.repeat(counts.where(is_train & (given["II"] > 0), 1).astype(int))]
    doses = doses.assign(TIME=doses["TIME"] + doses["II"] * doses.groupby(level=0).cumcount())
    doses = doses.sort_values(["stretch", "TIME"], kind="stable", ignore_index=True)
    gap = -doses["TIME"].groupby(doses["stretch"]).diff(-1)
    gap = gap.where(gap > 0).fillna(doses["stated"])
    doses = doses.assign(
        # A lone dose before a steady state has the interval of that steady state.
        gap=gap.groupby(doses["subject"]).bfill(),
        # Two series with II of 24, morning and evening, have another interval than they state.
        stated=doses["stated"].where(_same(doses["stated"], gap, _SAME_GAP)),
        run=doses.groupby("stretch").cumcount() + 1,
    )
    row, nth = doses["subject"].factorize(sort=True)[0], doses.groupby("subject").cumcount()
    names, kept = list(_Histories.__annotations__), (nth < _DOSES).to_numpy()
    arrays = np.full((len(names), row.max() + 1, _DOSES + _FEWEST_REPEATS), np.nan)
    arrays[:, row[kept], nth[kept]] = doses.loc[kept, names].to_numpy(float).T
    return _Histories(*arrays)


def _regimens(own: _Histories, peers: _Histories, nominal: Floats) -> pd.DataFrame:
    """Find the regimens of the subjects `own`, by the plan that their `peers` show."""
    if peers.repeats.mean() < _FEW and not own.repeats.any():
        single = {"amount": own.amount[:, 0], "interval": np.inf, "occasion": own.occasion[:, 0]}
        return pd.DataFrame(single).assign(lead_in=0, cycle=0, assigned=False, doubtful=False)
    is_mostly_single = peers.repeats.mean() < _FEW
    peers = peers.take(peers.repeats) if is_mostly_single else peers
    at, cycle = _start_of_maintenance(peers)
    amount = _amounts(own, peers, at)
    interval = _intervals(own, peers, at, nominal)
    if cycle:
        doses = slice(at, at + cycle)
        usual = np.nanmedian(peers.amount[:, doses] / peers.amount[:, [at]], axis=0)
        amount = amount * usual.mean()
        interval[:] = rounded(np.nanmedian(peers.gap[:, doses], axis=0).mean())
        routes = {_median(each) for each in peers.route[:, doses].T}
        if len(routes) > 1 or not _median(peers.run[:, at + cycle]) > cycle:
            interval[:] = np.nan  # the periods of a crossover, or several routes, have no mean
    is_own = _same(amount, own.amount[:, at], _SAME_RATIO) | (cycle > 0)
    is_own &= np.isfinite(own.gap[:, at])
    is_own &= _same(interval, own.gap[:, at], _SAME_GAP) | (cycle > 0)
    # Of the peers' doses, the nearest in interval and then in amount stands in for one not given.
    occasion = own.occasion[:, at].copy()
    for subject in np.flatnonzero(~is_own):
        apart = 10 * np.abs(np.log(peers.gap[:, at] / interval[subject]))
        apart += np.abs(np.log(peers.amount[:, at] / amount[subject]))
        is_known = np.isfinite(apart).any()
        occasion[subject] = (
            peers.occasion[np.nanargmin(apart), at] if is_known else own.occasion[subject, 0]
        )
    found = pd.DataFrame({"amount": amount, "interval": interval, "occasion": occasion}).assign(
        lead_in=at,
        cycle=cycle,
        assigned=~is_own,
        doubtful=len(_planned_ratios(peers, max(at, 1))) > 1 and not cycle,
    )
    if is_mostly_single:
        once = ~own.repeats
        found.loc[once, ["interval", "lead_in", "cycle", "assigned"]] = np.inf, 0, 0, False
        found.loc[once, ["amount", "occasion"]] = np.c_[own.amount[once, 0], own.occasion[once, 0]]
    return found


def _start_of_maintenance(peers: _Histories) -> tuple[int, int]:
    """Count the planned doses before maintenance, and those in a cycle of unlike doses, if any.

    The plan is cut into phases at each planned change. A phase leads in if it is short, or if the
    next has more drug per time, as in a titration.
    """
    amount, gap = peers.amount, peers.gap
    reached = np.isfinite(amount[:, 1:])
    enough = max(min(_FEWEST_REPEATS, len(amount)), _FEW * len(amount))

    def is_planned(changed: np.ndarray, known: np.ndarray) -> np.ndarray:
        n_known = known.sum(axis=0)
        return ((changed & known).sum(axis=0) >= _NEARLY_ALL * n_known) & (n_known >= enough)

    changed = ~_same(amount[:, 1:], amount[:, :-1], _SAME_AMOUNT)
    changes = is_planned(changed | (peers.route[:, 1:] != peers.route[:, :-1]), reached)
    changes |= is_planned(~_same(gap[:, 1:], gap[:, :-1], _SAME_GAP), np.isfinite(gap[:, 1:]))
    starts = [0, *(np.flatnonzero(changes) + 1)]
    phases = [
        (_median(amount[:, at] / amount[:, 0]), _median(gap[:, at]), _median(peers.route[:, at]))
        for at in starts
    ]
    for number, (at, following) in enumerate(pairwise(starts)):
        (dose, every, _), (next_dose, next_every, _) = phases[number : number + 2]
        is_raised = next_dose / next_every > dose / every * np.exp(_SAME_AMOUNT)
        if following - at > _LONGEST_LOADING and not is_raised:
            return at, 0
        for later, phase in zip(starts[number + 2 :], phases[number + 2 :], strict=True):
            if _same(np.array(phase), np.array(phases[number]), _SAME_AMOUNT).all():
                return at, later - at
    return starts[-1], 0


def _amounts(own: _Histories, peers: _Histories, at: int) -> Floats:
    """Return each subject's planned amount of dose `at`, which may have been lowered or missed."""
    if at == 0:
        return own.amount[:, 0]
    if len(planned := _planned_ratios(peers, at)) > 1:
        return own.amount[:, at]
    usual = own.amount[:, 0] * planned[0]
    return np.where(own.amount[:, at] > usual / np.exp(_SAME_AMOUNT), own.amount[:, at], usual)


def _planned_ratios(peers: _Histories, at: int) -> Floats:
    """Return the common ratios of dose `at` to the first dose, the commonest first."""
    counts = _clusters(peers.amount[:, at] / peers.amount[:, 0], _SAME_RATIO)
    return counts.index[counts >= _SOME * counts.max()].to_numpy(float)


def _intervals(own: _Histories, peers: _Histories, at: int, nominal: Floats) -> Floats:
    """Return each subject's planned interval from dose `at` on, or NaN if it cannot be told."""

    def kept(histories: _Histories) -> Floats:
        regular = _nominal(_own_gaps(histories.gap[:, at:]), nominal)
        return np.where(np.isnan(histories.stated[:, at]), regular, histories.stated[:, at])

    shares = pd.Series(kept(peers)).value_counts(normalize=True)
    planned, interval = shares.index[shares >= _FEW].to_numpy(), kept(own)
    if not len(planned):
        planned = np.array([round_gap(_median(peers.gap[:, at:]))])
    if len(planned) > 1:  # a missed dose lengthens a gap, so the shortest tells most
        shortest = np.fmin.reduce(own.gap[:, at : at + _FEWEST_REPEATS], axis=1)
        nearest = planned[np.abs(np.log(shortest[:, None] / planned)).argmin(axis=1)]
        return np.where(np.isnan(interval) & (shortest > 0), nearest, interval)
    # A few who took every other dose from the first on had their regimen reduced.
    is_thinned = np.isnan(own.stated[:, at]) & _same(interval, 2 * planned[0], _SAME_GAP)
    return np.where(np.isnan(interval) | is_thinned, planned[0], interval)


def _own_gaps(gap: Floats) -> Floats:
    """Return the mean of each subject's first two gaps, or NaN unless the first three agree."""
    mean = gap[:, :2].mean(axis=1)
    agree = _same(gap[:, :3], mean[:, None], _SAME_GAP) | np.isnan(gap[:, :3])
    return np.where(agree.all(axis=1), mean, np.nan)


def _clusters(values: Floats, width: float) -> pd.Series:
    """Count the values that scatter around each of their modes, the commonest first."""
    left, found = np.sort(np.log(values[values > 0])), {}
    while len(left):
        starts, ends = left.searchsorted(left - width), left.searchsorted(left + width, "right")
        best = (ends - starts).argmax()
        centre = float(np.exp(np.median(left[starts[best] : ends[best]])))
        found[centre] = ends[best] - starts[best]
        left = np.r_[left[: starts[best]], left[ends[best] :]]
    return pd.Series(found, dtype=float)


def _nominal(gaps: Floats, nominal: Floats) -> Floats:
    """Replace each gap by the commonest `nominal` interval that is like it, or else round it."""
    choices = np.c_[np.tile(nominal, (len(gaps), 1)), gaps]
    found = choices[np.arange(len(gaps)), _same(choices, gaps[:, None], _SAME_GAP).argmax(axis=1)]
    return pd.Series(found).where(gaps > 0).map(round_gap, na_action="ignore").to_numpy(float)


def _same(first: Floats, second: Floats, tolerance: float) -> np.ndarray:
    return np.abs(np.log(first / second)) < tolerance


def _median(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else np.nan
