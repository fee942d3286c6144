"""`Simulator`: replicates of all of a run's endpoints, with those of likelihoods among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pkvpc.engine.compiler.statements import has_effects
from pkvpc.engine.engine import Batch, Engine, engine_for
from pkvpc.engine.outcomes.code import code
from pkvpc.engine.outcomes.events import AtRisk
from pkvpc.engine.outcomes.inversion import Frailty, Inverter, frailty, grid
from pkvpc.engine.outcomes.kinds import Outcome
from pkvpc.engine.outcomes.planned import continued_doses, missed_visits
from pkvpc.engine.outcomes.recognition import Recognised, recognise
from pkvpc.engine.outcomes.timeline import Timeline, inserted, neutral, with_ends, with_points
from pkvpc.engine.outcomes.variant import ENDPOINT, Variant, variant
from pkvpc.engine.state import Method
from pkvpc.engine.values import Values
from pkvpc.errors import PkvpcError
from pkvpc.run.doses import time_after_dose
from pkvpc.run.run import Run


@dataclass(frozen=True, eq=False)
class Simulator:
    """Make one with `outcomes_for`. Endpoints go by their codes, and rows are among `records`."""

    known: Recognised = field(repr=False)
    #: The records as the user knows them, and as the code is to see them.
    shown: pd.DataFrame = field(repr=False)
    given: pd.DataFrame = field(repr=False)

    @cached_property
    def records(self) -> pd.DataFrame:
        """With the visits that dropouts `missed`, which have no DV, and their further doses."""
        records, moved = self._planned
        is_added = ~np.isin(np.arange(len(records)), moved)
        missed = is_added & (records[ENDPOINT] > 0)
        shown = self.shown.set_axis(moved).reindex(records.index)
        if is_added.any():
            own = shown.columns.intersection(records.columns)
            shown[own] = shown[own].where(pd.Series(~is_added), records[own], axis=0)
            shown = shown.astype(self.shown[own].dtypes, errors="ignore")
            tabled = self.shown.drop(columns=own)
            fixed = tabled.columns[tabled.groupby(self.shown["subject"]).nunique().le(1).all()]
            shown[fixed] = shown[fixed].groupby(shown["subject"]).transform("first")
            if "TAD" in tabled:
                shown["TAD"] = shown["TAD"].mask(is_added, time_after_dose(shown))
        return shown.assign(DV=shown["DV"].mask(missed), missed=missed)

    @cached_property
    def engine(self) -> Engine:
        """The model as written on the `records`, for their predictions."""
        return engine_for(self.known.probe.engine.run, self._planned[0])

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        number = self._planned[0][ENDPOINT]
        return {self._code(n): np.flatnonzero(number == n) for n in np.unique(number[number > 0])}

    @cached_property
    def found(self) -> dict[str, Outcome]:
        records, moved = self._planned
        found: dict[int, Outcome] = {}
        for number, each in self.known.discrete.items():
            rows = np.flatnonzero(records[ENDPOINT] == number)
            observed = np.full(len(rows), np.nan)
            if self.given is self.known.probe.records:
                observed[np.isin(rows, moved)] = each.observed
            found[number] = replace(each, observed=observed)
        dosed = bool((records[ENDPOINT] == 0).sum() > (self.given[ENDPOINT] == 0).sum())
        found |= {n: risk.described(records, dosed=dosed) for n, risk in self._risks.items()}
        return {self._code(number): found[number] for number in sorted(found)}

    @property
    def refused(self) -> dict[str, PkvpcError]:
        return {self._code(number): error for number, error in self.known.refused.items()}

    @property
    def follows(self) -> tuple[str, ...]:
        """The data columns that follow the simulated DV."""
        return tuple(each.item for each in self.known.followers)

    def probabilities(
        self, code: str, values: Sequence[float] = (), *, etas: np.ndarray | None = None
    ) -> np.ndarray:
        """Of each level, or of each of `values`, given the observed history: records by values.

        The records are the endpoint's observed ones, and the `etas` are 0 unless given.
        """
        number = next(n for n in self.known.discrete if self._code(n) == code)
        probe, values = self.known.probe, values or self.known.discrete[number].levels
        rows = np.flatnonzero(probe.records[ENDPOINT] == number)
        return np.exp(probe.logs(rows, values, (etas, None)))

    def simulate(
        self,
        *,
        n: int,
        seed: int,
        rows: ArrayLike = (),
        outputs: Sequence[str] = ("DV",),
        values: Values | None = None,
        thin: bool = True,
        **options: float | None,
    ) -> Iterator[Batch]:
        """As `Engine.simulate`, with each batch's `events`, which no `rows` stand for.

        With `thin`, the values are NaN after an event that ends the subject's study.
        """
        rows, at = np.asarray(rows, dtype=int), values or self.known.probe.values
        engine, moved = self._drawing
        inverters = self._inverters
        frailties = self._frailties if values is None else {}
        asked: dict = {"n": n, "seed": seed, "outputs": outputs, **options}
        if frailties:
            asked["outputs"] = (*outputs, "ETA") if len(rows) else ("ETA",)
            engine, order = engine if len(rows) else self._etas_only, np.zeros(0, dtype=int)
        else:
            points = [engine.points, *(each.points for each in inverters.values())]
            engine, order = with_points(engine, np.concatenate(points))
        batches = engine.simulate(at, rows=moved[rows], **asked)
        bounds = np.cumsum([each.times.size for each in inverters.values()], dtype=int)[:-1]
        places = dict(zip(inverters, np.split(order, bounds), strict=False))
        wanted = self.records.iloc[rows]
        clocks = {k: x.clock(wanted) for k, x in self._risks.items() if thin and x.ends_study}
        missed = wanted["missed"].to_numpy()

        def completed(batch: Batch) -> Batch:
            count = len(batch.subpopulations)
            found = batch.values if len(rows) else {x: np.zeros((count, 0)) for x in outputs}
            events = {self._code(number): [] for number in inverters}  # type: ignore[var-annotated]
            for i, (number, inverter) in ((i, x) for i in range(count) for x in inverters.items()):
                random = np.random.default_rng([seed % 2**64, batch.first + i, number])
                if frailties:
                    own = frailties[number]
                    factor = own.factor(np.asarray(batch.etas)[i, self._members(number)])
                    study, planned = inverter.draw(own.typical, random, factor)
                else:
                    totals = inverter.hazards(batch.curves[i, places[number]])
                    study, planned = inverter.draw(totals, random)
                events[self._code(number)].append(study)
                if number in clocks:
                    subject, time = clocks[number]
                    end, had = study.end[subject], study.n_events[subject] > 0
                    late = time > end if self._risks[number].seen_at_event else time >= end
                    cut = missed & inverter.follow_up.cut[subject] & (time > planned[subject])
                    for each in found.values():
                        each[i, (subject >= 0) & ((had & late) | cut)] = np.nan
            return replace(batch, values=found, events=events)

        return map(completed, batches)

    def _code(self, number: int) -> str:
        return self.known.endpoints[number - 1].code

    def _members(self, number: int) -> np.ndarray:
        return self._all_members[number]

    @cached_property
    def _all_members(self) -> dict[int, np.ndarray]:
        everyone = pd.Index(self.given["subject"].unique())
        return {n: everyone.get_indexer(risk.subjects) for n, risk in self._risks.items()}

    def _others(self, records: pd.DataFrame) -> np.ndarray:
        return (~records[ENDPOINT].isin([0, *self.known.events, *self.known.refused])).to_numpy()

    @cached_property
    def _risks(self) -> dict[int, AtRisk]:
        records, risks = self.given, {}
        first = records.groupby("subject")["TIME"].first() if self.known.events else pd.Series()
        if self.known.probe.engine.program.method == Method.NONE:
            first = first.clip(upper=0)
        for number, events in self.known.events.items():
            origin = first[records["subject"].iloc[events.rows].unique()].to_numpy(dtype=float)
            risks[number] = AtRisk(records, events, origin, self._others(records))
        return risks

    @cached_property
    def _planned(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The records with what was planned after events, and where the given ones are."""
        records, cut, gone = self.given, pd.Index([]), pd.Index([])
        for risk in self._risks.values():
            own = risk.subjects[risk.follow_up.cut]
            followed = records.groupby("subject")["TIME"].last()[own]
            ended = followed <= (risk.origin + risk.observed.end)[risk.follow_up.cut] + 1e-9
            cut, gone = cut.union(own[ended]), gone.union(own) if risk.ends_study else gone
        added = [continued_doses(records, cut)] if len(cut) else []
        added += [missed_visits(records, self._others(records), gone)] if len(gone) else []
        return inserted(
            records, pd.concat(added).sort_values("TIME", kind="stable") if added else records[:0]
        )

    @cached_property
    def _drawing(self) -> tuple[Variant, np.ndarray]:
        """The engine that draws, and where the `records` are among its own."""
        records, moved = self._planned
        if not self._risks:
            return self.known.drawing(records), moved
        ends = []
        for risk in self._risks.values():
            events, engine = risk.events, self.known.probe.engine
            records = neutral(engine, records, moved[events.rows], events.censored)
            ends.append(pd.Series(risk.origin + risk.follow_up.longest, index=risk.subjects))
        records, moved = with_ends(records, pd.concat(ends).groupby(level=0).max())
        return self.known.drawing(records), moved

    @cached_property
    def _inverters(self) -> dict[int, Inverter]:
        (engine, moved), (records, placed), probe = self._drawing, self._planned, self.known.probe
        found = {}
        for number, risk in self._risks.items():
            line = Timeline(engine, probe.values, moved[placed[risk.events.rows[risk.last]]])
            repeated = risk.events.repeated
            times = grid(line, risk.origin, risk.follow_up.longest, probe.subjects, repeated)
            visits = risk.visits(records, self._others(records))
            found[number] = Inverter(line, risk.origin, times, risk.follow_up, visits, repeated)
        return found

    @cached_property
    def _frailties(self) -> dict[int, Frailty]:
        """Where events are all there is, and each hazard has that form, nothing need be solved."""
        probe = self.known.probe
        is_plain = not has_effects(probe.engine.program.source.statements)
        if self._others(self.given).any() or probe.engine.n_subpopulations > 1 or not is_plain:
            return {}
        drawn = np.asarray(probe.subjects[1][0])
        found = {n: frailty(each, drawn, self._members(n)) for n, each in self._inverters.items()}
        return {n: each for n, each in found.items() if each} if all(found.values()) else {}

    @cached_property
    def _etas_only(self) -> Variant:
        """It draws the ETAs that the whole model would."""
        engine = self.known.probe.engine
        source = engine.program.source
        error = code("Y = 0")
        return variant(
            engine,
            self.given.drop_duplicates("subject"),
            pk=(),
            error=error,
            blocks={"MIX": (), "PK": (), "DES": (), "ERROR": error},
            kinetics=replace(source.kinetics, method=Method.NONE, transfers={}, positive=()),
            items=(),
        )


@lru_cache(maxsize=1)
def outcomes_for(run: Run) -> Simulator:
    """The simulator of a run with a likelihood endpoint. It is kept for the run's next use."""
    known = recognise(run)
    return Simulator(known, run.records, known.probe.records)
