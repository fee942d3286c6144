"""Courses of treatment as records that the engine can solve."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pkvpc.stats.bins import Floats

STEADY = 0  # as a number of doses


@dataclass(frozen=True, eq=False)
class Courses:
    """Courses numbered from 0, each a real dose repeated, and then sampled like a real `sample`.

    `doses` has the records of one dose, indexed by course. `plans` has each course's `start`,
    `interval` and `n_doses`, and `items` the data items that all its records share.
    """

    doses: pd.DataFrame
    sample: pd.Series
    plans: pd.DataFrame
    items: pd.DataFrame

    def __len__(self) -> int:
        return len(self.plans)

    def __add__(self, other: "Courses") -> "Courses":
        doses = pd.concat([self.doses, other.doses.set_axis(other.doses.index + len(self))])
        plans = pd.concat([self.plans, other.plans], ignore_index=True)
        items = pd.concat([self.items, other.items], ignore_index=True)
        return replace(self, doses=doses, plans=plans, items=items)

    def take(self, numbers: np.ndarray) -> "Courses":
        """Some of the courses, numbered anew. One may be taken more than once."""
        doses = pd.DataFrame({"old": numbers}).join(self.doses, on="old", how="inner")
        plans, items = (x.iloc[numbers].reset_index(drop=True) for x in (self.plans, self.items))
        return replace(self, doses=doses.drop(columns="old"), plans=plans, items=items)

    def once(self) -> "Courses":
        """With a single dose each."""
        return replace(self, plans=self.plans.assign(n_doses=1))

    def with_items(self, items: pd.DataFrame) -> "Courses":
        """With other values of some items, a row per course."""
        return replace(self, items=self.items.assign(**items.reset_index(drop=True)))

    def scaled(self, factors: Floats, of_dose: tuple[str, ...]) -> "Courses":
        """With each amount multiplied by a factor. An infusion lasts as long as before."""
        doses, by = self.doses, factors[self.doses.index]
        rate = doses["RATE"] * np.where(doses["RATE"] > 0, by, 1)
        scaled = self.with_items(self.items[list(of_dose)].mul(factors, axis="index"))
        return replace(scaled, doses=doses.assign(AMT=doses["AMT"] * by, RATE=rate))

    def records(self, times: Floats) -> pd.DataFrame:
        """The doses, then a sample at each of `times` after the last, as courses by samples."""
        start, interval, n_doses = self.plans[["start", "interval", "n_doses"]].to_numpy(float).T
        n_given, course = n_doses.clip(min=1).astype(int), self.doses.index.to_numpy()
        source = np.repeat(np.arange(len(course)), n_given[course])
        own, nth = course[source], np.arange(len(source)) - np.searchsorted(source, source)
        is_steady, last = n_doses[own] == STEADY, start + interval * (n_given - 1)
        events = {
            "subject": (own + 1, np.arange(1, len(self) + 1).repeat(times.shape[1])),
            "TIME": (start[own] + interval[own] * nth, (last[:, None] + times).ravel()),
            # The further records of a dose add their steady states to that of the first.
            "SS": (is_steady * (1 + self.doses.index.duplicated()[source]), np.zeros(times.size)),
            "II": (is_steady * interval[own], np.zeros(times.size)),
        }
        columns = {name: np.concatenate(parts) for name, parts in events.items()}
        order = np.lexsort((columns["TIME"], columns["subject"]))
        rows = np.r_[source, np.full(times.size, len(course))][order]
        kinds = np.vstack([self.doses, self.sample[self.doses.columns]]).astype(float)
        made = {name: column[rows] for name, column in zip(self.doses, kinds.T, strict=True)}
        made |= {name: column[order] for name, column in columns.items()}
        made |= {name: x.to_numpy()[made["subject"] - 1] for name, x in self.items.items()}
        return pd.DataFrame(made)
