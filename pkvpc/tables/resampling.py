"""Format the tables of bootstraps, SIR, profiles, case deletions and covariate searches."""

import pandas as pd

from pkvpc.evaluation.case_influence import CaseInfluence
from pkvpc.evaluation.profile_intervals import AT_BOUND, FOUND, ProfileIntervals
from pkvpc.evaluation.resampled_precision import ResampledPrecision
from pkvpc.formatting import p_value, significant
from pkvpc.run.searches import CovariateSearch
from pkvpc.tables.cells import cells, span, without_blank_columns

_OUTCOMES = {
    "successful": "Successful",
    "near a boundary": "Successful, with an estimate near a boundary",
    "terminated": "Minimisation terminated",
    "failed": "Failed, with no estimates",
    "not run": "Not run",
}


def outcomes(result: ResampledPrecision) -> pd.DataFrame:
    """Format the number of bootstrap fits with each outcome, and how many of them are used."""
    counts = result.counts
    rows = [
        (label, counts[status], counts[status] if status in result.kept else 0)
        for status, label in _OUTCOMES.items()
        if counts[status] or status != "not run"
    ]
    rows.append(("Requested", counts["requested"], counts["used"]))
    return pd.DataFrame(
        [
            (what, f"{n:,}", f"{100 * n / counts['requested']:.1f}", f"{used:,}")
            for what, n, used in rows
        ],
        columns=["Outcome", "Fits", "%", "Used"],
    )


def intervals(result: ResampledPrecision) -> pd.DataFrame:
    """Format each estimate with the median, 95% CI, SE and RSE of its resampled values."""
    table = result.table
    columns = {
        "Parameter": table["label"].tolist(),
        "Estimate": cells(table["estimate"]),
        "Median": cells(table["median"]),
        "95% CI": list(map(span, table["lower"], table["upper"])),
        "SE": cells(table["se"]),
        "RSE (%)": cells(table["rse"]),
    }
    return without_blank_columns(pd.DataFrame(columns))


def sir_iterations(result: ResampledPrecision) -> pd.DataFrame:
    """Format each iteration of a SIR: its sizes, and the mean ΔOFV before and after resampling."""
    rows = result.iterations.reset_index()
    columns = {
        "Iteration": cells(rows["iteration"], "{}"),
        "Samples": cells(rows["samples"], "{:,}"),
        "Resamples": cells(rows["resamples"], "{:,}"),
        "Effective sample size": cells(rows["effective"], "{:,.0f}"),
        "Mean ΔOFV, proposal": cells(rows["proposal_dofv"]),
        "Mean ΔOFV, resamples": cells(rows["resampled_dofv"]),
    }
    return without_blank_columns(pd.DataFrame(columns))


def profile_limits(result: ProfileIntervals, wald: pd.DataFrame) -> pd.DataFrame:
    """Format each estimate with its profile-likelihood limits, and its interval in `wald`."""
    table, wald = result.table, wald.loc[result.table.index]

    def limits(side: str) -> list[str]:
        return [
            {FOUND: significant(value), AT_BOUND: f"{significant(value)} (bound)"}.get(end, end)
            for value, end in zip(table[side], result.endings[side], strict=True)
        ]

    columns = {
        "Parameter": table["label"].tolist(),
        "Estimate": cells(table["estimate"]),
        "Lower limit": limits("lower"),
        "Upper limit": limits("upper"),
        "Wald 95% CI": list(map(span, wald["lower"], wald["upper"])),
    }
    return without_blank_columns(pd.DataFrame(columns))


def deleted_cases(result: CaseInfluence) -> pd.DataFrame:
    """Format the most influential cases, each with the parameter that its deletion moved most."""
    rows = result.highest
    columns = {
        result.heading: rows["case"].tolist(),
        "Subjects": "" if result.noun == "subject" else cells(rows["subjects"], "{:,.0f}"),
        "ΔOFV": cells(rows["delta_ofv"], "{:z.2f}"),
        "Cook score": cells(rows["cook"], "{:.2f}"),
        "Covariance ratio": cells(rows["covariance_ratio"], "{:.2f}"),
        "Parameter most affected": rows["parameter"].tolist(),
        "Change (%)": cells(rows["change"], "{:+z.1f}"),
    }
    return without_blank_columns(pd.DataFrame(columns))


def deletion_ranges(result: CaseInfluence, *, named: bool) -> pd.DataFrame:
    """Format each estimate with its range over the deletions, and if `named` the furthest case."""
    table = result.table
    columns = {
        "Parameter": table["label"].tolist(),
        "Estimate": cells(table["estimate"]),
        "Range on deletion": list(map(span, table["lowest"], table["highest"])),
        "Largest change (%)": cells(table["change"], "{:+z.1f}"),
        f"{result.heading} deleted": table["case"].tolist() if named else "",
    }
    return without_blank_columns(pd.DataFrame(columns))


def steps(search: CovariateSearch) -> pd.DataFrame:
    """Format each step of a search: the effect added or removed, or else the nearest miss."""
    rows = search.steps
    failed = rows["failed"].map(lambda n: f" ({n} failed)" if n else "")
    columns = {
        "Step": cells(rows["step"], "{}"),
        "Direction": rows["direction"].tolist(),
        "Tested": (rows["tested"].astype(str) + failed).tolist(),
    }
    return without_blank_columns(pd.DataFrame(columns | _test_columns(rows, name_rejections=True)))


def candidates(search: CovariateSearch) -> pd.DataFrame:
    """Format every model that a search tested, with its OFV, ΔOFV and p-value."""
    columns = _test_columns(search.tests, name_rejections=False)
    return without_blank_columns(pd.DataFrame(columns))


def _test_columns(rows: pd.DataFrame, *, name_rejections: bool) -> dict[str, list[str]]:
    """The columns of likelihood-ratio tests.

    With `name_rejections`, a candidate that was not chosen reads "not added" or "kept". Otherwise
    it is marked only if it was significant.
    """

    def result(direction: str, chosen: bool, significant: bool, status: str) -> str:
        taken, left = ("added", "not added") if direction == "forward" else ("removed", "kept")
        if chosen:
            verdict = taken
        elif name_rejections:
            verdict = left
        else:
            verdict = "significant" if significant else ""
        return ", ".join(filter(None, [verdict, "" if status == "successful" else status]))

    names = zip(rows["covariate"], rows["parameter"], strict=True)
    return {
        "Effect": [" on ".join(filter(None, pair)) for pair in names],
        "Form": rows["form"].tolist(),
        "OFV": cells(rows["ofv"], "{:.2f}"),
        "ΔOFV": cells(rows["ofv"] - rows["base_ofv"], "{:+z.2f}"),
        "df": cells(rows["df"], "{:.0f}"),
        "p": cells(rows["p"], p_value),
        "Result": list(
            map(result, rows["direction"], rows["chosen"], rows["significant"], rows["status"])
        ),
    }
