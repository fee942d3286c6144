"""Format the tables of a pooled analysis: its data by study, and its excluded records."""

import pandas as pd

from pkvpc.formatting import plain, significant, with_unit
from pkvpc.settings.schema import Settings
from pkvpc.tables.cells import cells, median_and_range, span, without_blank_columns

_COUNT = "{:,.0f}"
_MOST_DOSES = 8


def study_samples(rows: pd.DataFrame, *, dose_unit: str | None) -> pd.DataFrame:
    """Format each study's doses, subjects and observations."""
    columns = {
        "Study": rows["study"].tolist() if len(rows) > 1 else "",
        with_unit("Doses", dose_unit): list(map(_doses, rows["doses"])),
        "Subjects": cells(rows["subjects"], _COUNT),
        "Observations": cells(rows["observations"], _COUNT),
        "Per subject, median (range)": median_and_range(rows),
    }
    return without_blank_columns(pd.DataFrame(columns))


def study_blq(rows: pd.DataFrame) -> pd.DataFrame:
    """Format each study's samples and BLQ samples, before and after the first dose."""
    columns = {"Study": rows["study"].tolist()}
    for when, blq, total in (("before", "blq_predose", "predose"), ("after", "blq", "postdose")):
        if rows[total].any():
            columns[f"Samples {when} the first dose"] = cells(rows[total], _COUNT)
            columns[f"BLQ {when} the first dose, n (%)"] = list(map(_share, rows[blq], rows[total]))
    return pd.DataFrame(columns)


def _by_study(rows: pd.DataFrame, texts: list[str], *, keys: list[str]) -> pd.DataFrame:
    """Spread `texts`, one for each of `rows`, over a column per study and a row per `keys`."""
    heads = rows["study"] + " (N\u00a0=\u00a0" + pd.Series(cells(rows["subjects"], _COUNT)) + ")"
    wide = rows.assign(text=texts, head=heads).pivot(index=keys, columns="head", values="text")
    ordered = wide.reindex(rows.set_index(keys).index.unique())[heads.unique()]
    return ordered.fillna("").rename_axis(columns=None).reset_index()


def continuous_across_studies(rows: pd.DataFrame) -> pd.DataFrame:
    """Format each continuous covariate's median and range, with a column per study."""
    texts = [
        with_unit(
            significant(median), "–".join(map(significant, ends)) if ends[0] >= 0 else span(*ends)
        )
        for median, *ends in rows[["median", "min", "max"]].itertuples(index=False)
    ]
    return _by_study(rows, texts, keys=["covariate"]).rename(columns={"covariate": "Covariate"})


def categorical_across_studies(rows: pd.DataFrame) -> pd.DataFrame:
    """Format the subjects in each category of each covariate, with a column per study."""
    texts = list(map(_share, rows["n"], rows["subjects"]))
    table = _by_study(rows, texts, keys=["covariate", "level"])
    return table.rename(columns={"covariate": "Covariate", "level": "Category"})


def exclusion_counts(counts: pd.DataFrame) -> pd.DataFrame:
    """Format the numbers of samples, doses and other records excluded for each reason."""
    kinds = {"samples": "Samples", "doses": "Doses", "others": "Other records"}
    columns = {
        "Reason": counts["reason"].tolist(),
        "Rule": counts["filter"].tolist(),
        **{head: cells(counts[k], _COUNT) for k, head in kinds.items() if counts[k].any()},
        "Subjects affected": cells(counts["subjects"], _COUNT),
    }
    return without_blank_columns(pd.DataFrame(columns))


def excluded_records(rows: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Format the excluded records, with the values that the data file gives."""
    values = rows.reindex(columns=["ID", "TIME", "DV"])
    columns = {
        "Line": cells(rows["line"], "{:.0f}"),
        "Study": rows["study"].tolist(),
        "ID": cells(values["ID"], plain),
        settings.column_label("TIME"): cells(values["TIME"], plain),
        "Record": rows["kind"].tolist(),
        "DV": cells(values["DV"].where(rows["kind"] == "sample"), plain),
        "Reason": rows["reason"].tolist(),
    }
    return without_blank_columns(pd.DataFrame(columns))


def _doses(amounts: list[float]) -> str:
    if len(amounts) > _MOST_DOSES:
        return span(amounts[0], amounts[-1], "{:g}".format)
    return ", ".join(map(plain, amounts))


def _share(n: float, total: float) -> str:
    return f"{n:,.0f} ({100 * n / total:.1f})" if total else "0"
