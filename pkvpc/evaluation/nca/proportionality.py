"""Dose proportionality of the exposures of an NCA, by the power model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from pkvpc.errors import DataError
from pkvpc.evaluation.nca.api import nca
from pkvpc.evaluation.sampling import all_assays
from pkvpc.nonmem.dataset.events import item
from pkvpc.run.data_only import DataRun
from pkvpc.run.endpoints import Endpoint

LIMITS = (0.8, 1.25)
_FEWEST = 3  # profiles at each of two doses
_LEAST_RANGE = 1.5  # the highest dose over the lowest
_FEWEST_SAMPLES = 4
_METRICS = {
    "single dose": {"cmax": "Cmax", "auc_inf": "AUC∞"},
    "steady state": {"cmax": "Cmax", "auc_tau": "AUCτ"},
}


@dataclass(frozen=True, eq=False)
class Proportionality:
    """Exposures by dose, and the power model of each: exposure = a × dose^slope.

    Attributes
    ----------
    exposures
        A row per profile and metric: the ID, `subject`, `dose` and `value`, and the `panel`, which
        names the metric, the dosing and the route.
    fits
        A row per `panel`: its numbers of `profiles` and `subjects`, the `lowest` and `highest`
        dose, the `intercept`, the `slope` with the `lower` and `upper` ends of its 90% confidence
        interval, and the slopes from `least` to `most` that count as proportional.
    """

    exposures: pd.DataFrame
    fits: pd.DataFrame


def proportionality(run: DataRun, endpoint: Endpoint) -> Proportionality:
    """Run an NCA of each well-sampled profile, and fit the power model to Cmax and AUC."""
    found = _profiles(run, endpoint)
    is_steady = found["auc_tau"].notna() & found["cl"].notna()
    is_single = found["auc_inf"].notna() & found["cl"].notna() & ~is_steady
    found = found.assign(
        dosing=np.select([is_steady, is_single], ["steady state", "single dose"], ""),
        auc_inf=found["auc_inf"].where(found["extrapolated"] <= 20),
    )
    parts = []
    for dosing, metrics in _METRICS.items():
        for route, rows in found[found["dosing"] == dosing].groupby("route"):
            where = f", {route}" if found["route"].nunique() > 1 else ""
            for name, label in metrics.items():
                part = rows[["subject", "dose"]].assign(
                    value=rows[name], panel=f"{label}, {dosing}{where}"
                )
                if _spans_doses(part := part[(part["value"] > 0) & (part["dose"] > 0)]):
                    parts.append(part)
    if not parts:
        raise DataError(
            "There were too few full profiles at different doses.",
            remedy="It takes profiles with a terminal phase, after a single dose or at steady "
            f"state, at doses that differ {_LEAST_RANGE}-fold.",
        )
    exposures = pd.concat(parts, ignore_index=True)
    exposures["panel"] = pd.Categorical(exposures["panel"], exposures["panel"].unique())
    exposures.insert(0, "ID", exposures["subject"].map(run.ids))
    fits = [
        {"panel": part["panel"].iloc[0]} | power_model(part["dose"], part["value"], part["subject"])
        for part in parts
    ]
    return Proportionality(exposures, pd.DataFrame(fits))


def power_model(dose: pd.Series, value: pd.Series, subject: pd.Series) -> dict[str, float]:
    """Regress log exposure on log dose, and give the slope's 90% interval and its limits.

    If subjects have several profiles, the standard error is clustered by subject. The limits are
    1 + ln(0.8)/ln(r) and 1 + ln(1.25)/ln(r), where r is the highest dose over the lowest.
    """
    from statsmodels.regression.linear_model import OLS

    model = OLS(np.log(value).to_numpy(), np.column_stack([np.ones(len(dose)), np.log(dose)]))
    if subject.is_unique:
        fit, freedom = model.fit(), len(dose) - 2
    else:
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": subject.to_numpy()})
        freedom = subject.nunique() - 1
    (intercept, slope), reach = fit.params, stats.t.ppf(0.95, freedom) * fit.bse[1]
    least, most = 1 + np.log(LIMITS) / np.log(dose.max() / dose.min())
    return {
        "profiles": len(dose),
        "subjects": subject.nunique(),
        "lowest": dose.min(),
        "highest": dose.max(),
        "intercept": intercept,
        "slope": slope,
        "lower": slope - reach,
        "upper": slope + reach,
        "least": least,
        "most": most,
    }


def _spans_doses(rows: pd.DataFrame) -> bool:
    if rows["subject"].nunique() < _FEWEST or len(rows) < 2 * _FEWEST:
        return False
    doses = np.sort(rows["dose"])
    return bool(doses[-2] >= _LEAST_RANGE * doses[1])  # so no single dose makes the range


def _profiles(run: DataRun, endpoint: Endpoint) -> pd.DataFrame:
    """Run the NCA on the subjects who have enough samples after a dose, and times in order."""
    records, assayed = run.records, all_assays(run, endpoint)
    assayed = assayed[~assayed.duplicated(["period", "TIME"])]
    n_samples = assayed[assayed["value"] > 0].groupby(["subject", "period", "dose_number"]).size()
    rich = n_samples.index.get_level_values("subject")[n_samples >= _FEWEST_SAMPLES]
    is_back = records["TIME"].groupby(records["subject"]).diff().lt(0) & ~records["EVID"].isin(
        [3, 4]
    )
    is_event = records["EVID"].isin([3, 4]) | ((records["EVID"] == 1) & (item(records, "AMT") > 0))
    events = item(records, ["subject", "line", "TIME", "EVID", "AMT", "RATE", "II", "ADDL", "SS"])[
        is_event
    ]
    sampled = assayed[["subject", "line", "TIME"]].assign(
        EVID=0.0, DV=assayed["value"].clip(lower=0), BLQ=assayed["blq"].astype(float)
    )
    frame = pd.concat([events, sampled], ignore_index=True).sort_values("line", ignore_index=True)
    frame = frame[frame["subject"].isin(rich) & ~frame["subject"].isin(records["subject"][is_back])]
    if frame.empty:
        raise DataError(
            f"No profile had {_FEWEST_SAMPLES} quantified samples after one dose.",
            remedy="Sparse samples need a model.",
        )
    found = nca(frame.drop(columns="line").rename(columns={"subject": "ID"}).fillna({"BLQ": 0}))
    return found.rename(columns={"ID": "subject"})
