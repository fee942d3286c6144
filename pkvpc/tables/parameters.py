"""Format the tables of parameter estimates."""

from collections.abc import Iterator

import pandas as pd

from pkvpc.evaluation.implied_measures import WITH_INTERVAL
from pkvpc.evaluation.parameters import MAX_CV
from pkvpc.evaluation.resampled_precision import ResampledPrecision
from pkvpc.formatting import significant, with_unit
from pkvpc.tables.cells import cells, span, without_blank_columns

PANELS = {
    "structural": "Structural parameters",
    "covariate": "Covariate effects",
    "between-subject": "Between-subject variability (variances)",
    "between-occasion": "Between-occasion variability (variances)",
    "correlation": "Correlations (covariances)",
    "residual": "Residual error",
    "frem": "Covariates of the full random effects model",
}
PANEL_WORDING = {
    PANELS["between-subject"]: "Interindividual variability (variances)",
    PANELS["between-occasion"]: "Interoccasion variability (variances)",
}
SHRINKAGE = "Shrinkage (%)"
_MEASURES = {"cv": "CV (%)", "sd": "SD", "r": "Correlation", "ratio": "Ratio"}


def parameters(table: pd.DataFrame, resampled: ResampledPrecision | None = None) -> pd.DataFrame:
    """Format the estimates on their natural scale, with RSE, 95% CI, CV% and shrinkage.

    With `resampled`, a further column gives the bootstrap's or SIR's median and interval.
    """
    rows = list(table.fillna({"fixed": False}).itertuples())
    unknown = "not available" if table["se"].isna().all() and resampled is None else ""
    columns = {
        "Parameter": [
            with_unit(row.label, row.unit) + ("†" if row.note else "") + ("‡" if row.remark else "")
            for row in rows
        ],
        "Description": table["description"].tolist(),
        "Index": table.index.tolist(),
        "Estimate": [significant(row.value) + (" (fixed)" if row.fixed else "") for row in rows],
        "RSE (%)": cells(table["rse"]),
        "95% CI": ["" if row.fixed else span(row.lower, row.upper) or unknown for row in rows],
        **(_resampled(table, resampled) if resampled else {}),
        **(_chain_columns(table) if "rhat" in table else {}),
        "Meaning": [_meaning(row) for _, row in table.iterrows()],
        SHRINKAGE: cells(table["shrinkage"], "{:.1f}"),
    }
    return without_blank_columns(pd.DataFrame(columns))


def for_report(
    table: pd.DataFrame, resampled: ResampledPrecision | None, measures: pd.DataFrame | None
) -> pd.DataFrame:
    """Format the estimates for a report, with a further row for each CV, SD, correlation or ratio.

    `table` also has the columns of `parameter_words`, and `measures` is the result of
    `resampled_measures`. The cells are indexed by each row's printed `label`, its `panel`, and the
    parameter's `name`, which is empty on the further rows. With `resampled` or with the
    diagnostics of chains, which take the room of its column, the shrinkage gets a row too.
    """
    table = table.assign(panel=table["panel"].mask(table["of_covariate"], "frem"))
    table = table.sort_values("of_covariate", kind="stable")
    main = _with_words(parameters(table, resampled), table)
    rows, index = [], []
    for (name, row), own in zip(table.iterrows(), main.to_dict("records"), strict=True):
        rows.append(own)
        index.append((own["Parameter"], row["panel"], name))
        for measure, more in _measure_rows(row):
            if resampled and measures is not None and (name, measure) in measures.index:
                more[_resampled_head(resampled)] = _median(measures.loc[(name, measure)])
            rows.append(more | {"Parameter": f"{row['title']} {measure}"})
            index.append(("", row["panel"], ""))
        if (resampled or "rhat" in table) and own.get(SHRINKAGE):
            more = {"Explanation": SHRINKAGE, "Estimate": own[SHRINKAGE]}
            rows.append(more | {"Parameter": f"{row['title']} shrinkage"})
            index.append(("", row["panel"], ""))
    named = pd.MultiIndex.from_tuples(index, names=["label", "panel", "name"])
    return pd.DataFrame(rows, index=named).reindex(columns=main.columns).fillna("")


def for_summary(table: pd.DataFrame, resampled: ResampledPrecision | None) -> pd.DataFrame:
    """Format the estimates in one row each, with a last column for the CV, SD or correlation."""
    main = _with_words(parameters(table, resampled), table)
    main = main.drop(columns=["Description", "Index", "Symbol", SHRINKAGE], errors="ignore")
    main = main.drop(columns=["Bulk ESS", "Tail ESS"], errors="ignore")
    derived = []
    for _, row in table.iterrows():
        measure, more = next(_measure_rows(row), ("", {}))
        name = {"cv": "CV%", "sd": "SD"}.get(measure, measure)
        derived.append(with_unit(f"{name} {more['Estimate']}", more["95% CI"]) if more else "")
    return without_blank_columns(main.assign(Derived=derived))


def single_values(table: pd.DataFrame, resampled: ResampledPrecision | None) -> pd.DataFrame:
    """The numbers of each parameter that a text can quote, such as `lower` or `cv_upper`."""
    measures = [f"{name}{end}" for name in WITH_INTERVAL for end in ("", "_lower", "_upper")]
    values = table[["value", "lower", "upper", "unit", "rse", *measures, "shrinkage"]]
    values = values.join(table.filter(["rhat", "ess_bulk", "ess_tail"]))
    if resampled:
        kind = resampled.title.lower()
        renamed = {"median": kind, "lower": f"{kind}_lower", "upper": f"{kind}_upper"}
        values = values.join(resampled.table[list(renamed)].rename(columns=renamed))
    # A row also answers to its index and to its comment, and to its estimate if labels clash.
    clashes = table["label"].str.lower().duplicated(keep=False)
    valued = (table["label"] + " " + table["value"].map(significant)).where(clashes, "")
    bare = table["written"].str.partition(" (")[0]
    names = map("\n".join, zip(table.index, table["written"], bare, valued, strict=True))
    words = table["explanation"].mask(table["explanation"] == "", table["label"])
    return values.assign(description=words, name=list(names))


def _with_words(formatted: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Insert the explanations and symbols before the estimates."""
    at = list(formatted).index("Estimate")
    formatted.insert(at, "Symbol", table["symbol"].tolist())
    formatted.insert(at, "Explanation", table["explanation"].tolist())
    return formatted


def _measure_rows(row: pd.Series) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the name and the cells of each measure that a parameter's estimate implies."""
    for measure in sorted(WITH_INTERVAL, key=lambda name: name != "sd"):
        is_itself = measure == "sd" and row["kind"] == "THETA" and row["sd"] == row["value"]
        if measure == "cv" and row["of_covariate"]:
            continue
        if measure == "cv" and row["cv"] > MAX_CV:  # such a CV conveys nothing but its size
            yield measure, {"Explanation": _MEASURES["cv"], "Estimate": f"> {MAX_CV}", "95% CI": ""}
        elif pd.notna(row[measure]) and not is_itself:
            form = _correlation if measure == "r" else significant
            interval = span(row[f"{measure}_lower"], row[f"{measure}_upper"], form)
            shown = {"Estimate": form(row[measure]), "95% CI": interval}
            yield measure, {"Explanation": _MEASURES[measure], **shown}
    if pd.notna(row["p5"]):
        words = f"5th to 95th percentile: {span(row['p5'], row['p95'])}"
        yield "percentiles", {"Explanation": words}


def _correlation(value: float) -> str:
    return f"{value:z.3f}"


def raw_estimates(table: pd.DataFrame, *, digits: int) -> pd.DataFrame:
    """Format the untransformed initial and final estimates and SEs.

    Final estimates and SEs have `digits` significant digits. Each row also says where its label
    came from, and in which form the code uses the parameter.
    """

    def in_full(value: float) -> str:
        return significant(value, digits)

    columns = {
        "Index": table.index.tolist(),
        "Label": table["label"].tolist(),
        "Label from": table["label_source"].tolist(),
        "Form": table["scale"].tolist(),
        "Initial": cells(table["initial"], "{:.6g}"),
        "Estimate": cells(table["estimate"], in_full),
        "SE": [
            "fixed" if fixed is True else se
            for fixed, se in zip(table["fixed"].tolist(), cells(table["se"], in_full), strict=True)
        ],
    }
    return without_blank_columns(pd.DataFrame(columns))


def _chain_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    return {
        "R-hat": cells(table["rhat"], "{:.3f}"),
        "Bulk ESS": cells(table["ess_bulk"], "{:,.0f}"),
        "Tail ESS": cells(table["ess_tail"], "{:,.0f}"),
    }


def _resampled(table: pd.DataFrame, resampled: ResampledPrecision) -> dict[str, list[str]]:
    rows = resampled.table.reindex(table.index).iterrows()
    return {_resampled_head(resampled): [_median(row) for _, row in rows]}


def _resampled_head(resampled: ResampledPrecision) -> str:
    return f"{resampled.title} median{' (95% CI)' if resampled.has_interval else ''}"


def _median(row: pd.Series) -> str:
    return with_unit(significant(row["median"]), span(row["lower"], row["upper"]))


def _meaning(row: pd.Series) -> str:
    """Express an estimate as a CV, SD, correlation or ratio, or name an effect's reference."""
    parts = [
        f"SD {significant(row.sd)}" if pd.notna(row.sd) else "",
        f"CV {significant(row.cv)}%" if pd.notna(row.cv) else "",
        f"P5–P95 {span(row.p5, row.p95)}" if pd.notna(row.p5) else "",
        f"r {row.r:.3f}" if pd.notna(row.r) else "",
        f"SE {significant(row.r_se)}" if pd.notna(row.r_se) else "",
        f"ratio {significant(row.ratio)}" if pd.notna(row.ratio) else "",
        row.reference,
    ]
    return ", ".join(filter(None, parts))
