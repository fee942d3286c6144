"""How much each case influences a run's estimates, according to a case deletion."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pkvpc.display import Result
from pkvpc.evaluation.parameters import back_transformed
from pkvpc.evaluation.refit_summaries import converged, estimated_rows, other_optimum
from pkvpc.formatting import counted, first_few
from pkvpc.run.case_deletions import MEASURES, CaseDeletions, find_case_deletions
from pkvpc.run.profiles import LIMIT_OFV
from pkvpc.run.run import Run

N_LISTED = 5
LIMIT_COOK = 1.0
RULE = f"ΔOFV > {LIMIT_OFV:.2f} or Cook score > {LIMIT_COOK:g}"


@dataclass(frozen=True, eq=False)
class CaseInfluence(Result):
    """The changes that the deletion of each case makes.

    Attributes
    ----------
    deletions
        All fits, on NONMEM's scale.
    cases
        A row per fit that converged: the `case`, its number of `subjects`, `delta_ofv`, `cook`,
        `covariance_ratio`, whether it is `influential`, and the label of the `parameter` that it
        moved most beside the other cases, with that `change` in percent.
    table
        A row per estimated parameter, on the parameter table's scale: its `label` and `estimate`,
        its `lowest` and `highest` estimate without a case, the largest `change` in percent, and the
        `case` that made it.
    run
        The run, whose settings say whether subjects may be shown.
    """

    deletions: CaseDeletions
    cases: pd.DataFrame
    table: pd.DataFrame
    run: Run

    @property
    def noun(self) -> str:
        """What one case is."""
        return "subject" if self.deletions.by == "ID" else "group"

    @property
    def heading(self) -> str:
        """The heading of a column of cases."""
        return self.deletions.by or "Group"

    @property
    def highest(self) -> pd.DataFrame:
        """The few most influential cases, by Cook score and then by ΔOFV."""
        order = self.cases.sort_values(["influential", "cook", "delta_ofv"], ascending=False)
        return order.head(N_LISTED)


def case_influence(run: Run, deletions: CaseDeletions) -> CaseInfluence:
    """Summarise the fits that converged, by case and by parameter."""
    cases = deletions.fits.loc[converged(run, deletions), ["case", "subjects", *MEASURES]]
    table = estimated_rows(run, deletions.values.columns)
    values = back_transformed(run, deletions.values.loc[cases.index, table.index]).astype(float)
    centre = back_transformed(run, deletions.centre[table.index].to_frame().T).iloc[0]
    moves = (values - centre).fillna(0.0)
    change = 100 * moves / centre.abs().replace(0, np.nan)
    cases["influential"] = (cases["delta_ofv"] > LIMIT_OFV) | (cases["cook"] > LIMIT_COOK)
    table = table.assign(lowest=values.min(), highest=values.max(), change=np.nan, case="")
    cases = cases.assign(parameter="", change=np.nan)
    if len(cases):
        # Percentages would always name a parameter near zero, so each move is standardised.
        most = (moves.abs() / np.sqrt((moves**2).sum())).fillna(0.0).idxmax(axis="columns")
        cases["parameter"] = most.map(table["label"])
        cases["change"] = [change.at[row, name] for row, name in most.items()]
        furthest = moves.abs().idxmax()
        table["change"] = [change.at[row, name] for name, row in furthest.items()]
        table["case"] = furthest.map(cases["case"])
    return CaseInfluence(deletions, cases, table, run)


def found_case_influence(run: Run) -> CaseInfluence | None:
    """The summary of the case deletion that is found near the run, if there is one."""
    found, _ = find_case_deletions(run)
    return case_influence(run, found) if found else None


def names_cases(run: Run, result: CaseInfluence) -> bool:
    """Whether the settings allow the cases to be named."""
    return run.settings.shows_subjects or result.deletions.has_only_groups


def influence_findings(run: Run, result: CaseInfluence) -> Iterator[str]:
    """Yield a sentence on any influential cases, and on fits that say nothing of their case."""
    own, cases = result.deletions, result.cases

    def named(found: pd.DataFrame) -> str:
        return f": {result.heading} {first_few(found['case'])}" if names_cases(run, result) else ""

    if len(influential := cases[cases["influential"]]):
        count = counted(len(influential), result.noun)
        yield f"Case deletion identified {count} as influential ({RULE}){named(influential)}."
    if len(failed := own.fits.drop(cases.index)):
        count = counted(len(failed), result.noun)
        yield f"The fit failed or did not converge on deletion of {count}{named(failed)}."
    yield from other_optimum(run, "case deletion", own.method, own.centre_ofv)
