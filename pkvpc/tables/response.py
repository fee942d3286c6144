"""The cells of the tables of an exposure-response analysis, and their single values."""

import numpy as np
import pandas as pd

from pkvpc.formatting import p_value, plain, ratio, significant, with_unit
from pkvpc.response.result import ExposureResponse
from pkvpc.response.subjects import PLACEBO

MODELS = {"logistic": "Logistic", "linear": "Linear", "emax": "Emax", "cox": "Cox"}
RATIOS = {"logistic": "Odds ratio", "cox": "Hazard ratio"}
_MOST_IDS = 12


def per_increment(result: ExposureResponse) -> str:
    """The difference in exposure per which its effect is stated, as in "20 h·mg/L"."""
    return f"{plain(result.increment)} {result.exposure_unit or 'units'}"


def coefficient_values(result: ExposureResponse) -> pd.DataFrame:
    """The coefficients, with the slope per `increment`, and odds or hazard ratios."""
    rows = result.coefficients.copy()
    numbers = ["estimate", "se", "lower", "upper"]
    rows.loc[rows["term"] == "exposure", numbers] *= result.increment
    if result.model in RATIOS:
        with np.errstate(over="ignore"):
            ratios = np.exp(rows[["estimate", "lower", "upper"]]).mask(rows["term"] == "intercept")
        rows[["ratio", "ratio_lower", "ratio_upper"]] = ratios
    return rows


def coefficients(result: ExposureResponse) -> pd.DataFrame:
    """A row for each term: its estimate, standard error, interval and p-value."""
    rows = coefficient_values(result)
    cells = {
        "Term": rows["term"],
        "Estimate": rows["estimate"].map(significant),
        "SE": rows["se"].map(significant),
    }
    if result.model in RATIOS:
        cells["Effect"] = [
            "" if np.isnan(x) else f"{ratio(x)} ({ratio(low)} to {ratio(high)})"
            for x, low, high in rows[["ratio", "ratio_lower", "ratio_upper"]].to_numpy()
        ]
    else:
        ends = rows[["lower", "upper"]].map(significant)
        cells["CI"] = ends["lower"] + " to " + ends["upper"]
    # Without an effect there is no EC50, so Wald's test of Emax is not valid.
    is_tested = rows["p"].notna() & ~rows["term"].isin(["intercept", "e0", "emax"])
    return pd.DataFrame(cells).assign(p=rows["p"].map(p_value).where(is_tested, ""))


def term_labels(result: ExposureResponse) -> list[str]:
    """Each term of the coefficients in words."""
    unit = response_unit(result)
    labels = result.term_labels | {
        "intercept": with_unit("Intercept", unit),
        "exposure": f"{result.exposure_name}, per {per_increment(result)}",
        "e0": with_unit("E0", unit),
        "emax": with_unit("Emax", unit),
        "ec50": with_unit("EC50", result.exposure_unit),
    }
    return [labels[term.removesuffix(" (Emax)")] for term in result.coefficients["term"]]


def group_values(result: ExposureResponse, rows: pd.DataFrame) -> pd.DataFrame:
    """The numbers of each quartile or regimen, with probabilities in percent."""
    responses = rows.filter(regex="^(observed|predicted|lower|upper)").astype(float)
    scale = 1 if result.kind == "continuous" else 100
    return (scale * responses).assign(median=rows["median"])


def groups(result: ExposureResponse, rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each quartile or regimen: its exposure, and observed and predicted response."""
    name, values = rows.columns[0], group_values(result, rows)

    def with_interval(frame: pd.DataFrame) -> list[str]:
        texts = frame.map(significant).to_numpy()
        return [f"{x} ({low} to {high})" if low else x for x, low, high in texts]

    exposure = rows[["median", *(["min", "max"] if name == "quartile" else ["p5", "p95"])]]
    cells = pd.DataFrame(
        {name.capitalize(): rows[name].astype(str), "N": rows["n"].map("{:,}".format)}
    )
    if result.kind != "continuous":
        cells["Events"] = ["" if np.isnan(n) else f"{n:,.0f}" for n in rows["events"]]
    is_zero = (rows[name] == PLACEBO) & (rows["max"] == 0)
    cells["Exposure"] = np.where(is_zero, "0", with_interval(exposure))
    cells["Observed"] = with_interval(values.filter(like="observed"))
    if name == "regimen" and result.model:
        cells["Predicted"] = with_interval(values[["predicted", "lower", "upper"]])
    return cells


def subjects(result: ExposureResponse) -> pd.DataFrame:
    """The number of analysed subjects, and of the others by reason, with their IDs if allowed."""
    y, is_placebo = result.subjects.iloc[:, 2], result.subjects["regimen"] == PLACEBO
    rows = [
        (name, len(part), part.sum(), "")
        for name, part in (
            ("Analysed, treated", y[~is_placebo]),
            ("Analysed, placebo", y[is_placebo]),
        )
        if len(part)
    ]
    for reason, part in result.unmatched.groupby("reason", sort=False):
        ids = [plain(each) for each in part["ID"]]
        shown = ", ".join(ids[:_MOST_IDS]) + (", …" if ids[_MOST_IDS:] else "")
        rows.append((reason, len(part), part["response"].sum(min_count=1), shown))
    cells = pd.DataFrame(rows, columns=["Subjects", "N", "Events", "IDs"])
    cells["N"] = cells["N"].map("{:,}".format)
    cells["Events"] = ["" if pd.isna(n) else f"{n:,.0f}" for n in cells["Events"]]
    has_ids = result.run.settings.shows_subjects and len(result.unmatched)
    unwanted = {"Events": result.kind == "continuous", "IDs": not has_ids}
    return cells.drop(columns=[name for name, is_unwanted in unwanted.items() if is_unwanted])


def response_unit(result: ExposureResponse) -> str | None:
    """The unit that the settings give the column of the response."""
    return result.run.settings.column(result.options.response).unit
