"""Format the tables on the data: column roles, disposition, covariates and outliers."""

import pandas as pd

from pkvpc.evaluation.disposition import Inventory
from pkvpc.formatting import plain, significant
from pkvpc.tables.cells import cells, median_and_range, span, without_blank_columns

_COUNT = "{:,.0f}"
_ROLES = {
    "continuous": "Continuous covariate",
    "categorical": "Categorical covariate",
    "dosing": "Describes the dosing",
    "time": "Time",
    "occasion": "Occasion",
    "previous_dv": "Previous DV",
    "adapted": "Adapted to earlier responses",
    "id_group": "Derived from ID",
    "flag": "Record number, flag or comment",
}

DISPOSITION_WORDING = {
    "Step": "Category",
    "Subjects affected": "Subjects",
    "Subjects lost": "Subjects excluded",
    "Data file": "Source data set",
    "Records passed to NONMEM": "Analysis data set",
    "Records passed to pkvpc": "Analysis data set",
    "Below the limit of quantification (BLQ), counted above": "Samples below the limit of "
    "quantification (BLQ), included in the counts above",
}
_STEPS = {
    "Records in the file": "All records",
    "Removed by ": "Excluded by ",
    "Records passed to NONMEM": "Records retained",
    "Records passed to pkvpc": "Records retained",
    "Doses, counting those implied by ADDL": "Doses, including additional doses (ADDL)",
    "BLQ samples not analysed": "BLQ samples excluded",
}


def disposition_step(step: str) -> str:
    """The printed label of a row of the disposition table, whose name is `step`."""
    start = next((start for start in _STEPS if step.startswith(start)), "")
    return _STEPS.get(start, "") + step.removeprefix(start)


def column_roles(roles: pd.DataFrame, *, with_evidence: bool = True) -> pd.DataFrame:
    """Format the data columns' roles, with one row for each role and any kind of evidence.

    Columns that the model's code reads are marked with an asterisk.
    """
    names = roles["column"].mask(roles["in_model"], roles["column"] + "*")
    role = pd.Categorical(roles["role"].map(_ROLES), list(_ROLES.values()))
    evidence = roles["reason"].str[0].str.upper() + roles["reason"].str[1:]
    table = pd.DataFrame({"Role": role, "Evidence": evidence, "Columns": names})
    keys = ["Role", "Evidence"] if with_evidence else ["Role"]
    table = table.groupby(keys, observed=True)["Columns"].agg(", ".join).reset_index()
    return table.filter(["Role", "Columns", "Evidence"]).astype(str)


def disposition(steps: pd.DataFrame) -> pd.DataFrame:
    """Format the counts of records and subjects at each step from data file to observations."""
    table = {
        "Step": steps["step"].tolist(),
        "Records": cells(steps["records"], _COUNT),
        "Subjects affected": cells(steps["subjects"], _COUNT),
        "Subjects lost": cells(steps["lost"], _COUNT),
    }
    return without_blank_columns(pd.DataFrame(table))


def inventory(result: Inventory) -> pd.DataFrame:
    """Format the counts of subjects, observations, and missing and BLQ samples, by group."""
    rows = result.rows
    by = rows.loc[:, :"subjects"].iloc[:, :-1]
    counts = {
        "Subjects": cells(rows["subjects"], _COUNT),
        "Observations": cells(rows["observations"], _COUNT),
        "Missing": cells(rows["missing"], _COUNT),
        "BLQ, n (%)": [
            "" if pd.isna(percent) else f"{n:,.0f} ({percent:.1f})"
            for n, percent in zip(rows["blq"], rows["blq_percent"], strict=True)
        ],
        "Pre-dose BLQ": cells(rows["blq_predose"], _COUNT) if rows["blq_predose"].any() else "",
        "Per subject, median (range)": median_and_range(rows),
    }
    return without_blank_columns(pd.concat([by, pd.DataFrame(counts)], axis="columns"))


def continuous_covariates(described: pd.DataFrame) -> pd.DataFrame:
    """Format each continuous covariate's count, mean, SD, median and range."""
    rows = list(described.itertuples())
    return pd.DataFrame(
        {
            "Covariate": described["covariate"].tolist(),
            "n": cells(described["n"], _COUNT),
            "Missing": cells(described["missing"], _COUNT),
            "Mean (SD)": [f"{significant(row.mean)} ({significant(row.sd)})" for row in rows],
            "Median": cells(described["median"]),
            "Range": [span(row.min, row.max) for row in rows],
        }
    )


def categorical_covariates(counted: pd.DataFrame) -> pd.DataFrame:
    """Format the number and percentage of subjects in each category of each covariate."""
    return pd.DataFrame(
        {
            "Covariate": counted["covariate"].mask(counted["covariate"].duplicated(), "").tolist(),
            "Category": counted["level"].tolist(),
            "n": cells(counted["n"], _COUNT),
            "%": cells(counted["percent"], "{:.1f}"),
        }
    )


def outliers(rows: pd.DataFrame) -> pd.DataFrame:
    """Format the observations with large residuals: ID and TIME in full, the rest rounded."""
    table = {
        name: cells(rows[name], plain if name in ("ID", "TIME") else significant) for name in rows
    }
    return pd.DataFrame(table)
