"""What was planned for a subject after the event that ended the records: doses and visits."""

import numpy as np
import pandas as pd

from pkvpc.engine.outcomes.variant import ENDPOINT
from pkvpc.nonmem.dataset.events import item
from pkvpc.nonmem.inputs import RESERVED

_LATE = 1.5  # dosing intervals without a dose, after which treatment has stopped
_LONG = 0.9  # of the longest follow-up


def continued_doses(records: pd.DataFrame, subjects: pd.Index) -> pd.DataFrame:
    """The last dose of each of `subjects` still on treatment, again until the study's last dose."""
    doses = records[records["EVID"].isin([1, 4]) & (item(records, "AMT") > 0)]
    final = doses["TIME"] + item(doses, "ADDL") * item(doses, "II")
    ends, until, added = records.groupby("subject")["TIME"].last(), final.max(), [records[:0]]
    for subject, own in doses[doses["subject"].isin(subjects)].groupby("subject"):
        times, last = own["TIME"].unique(), own[own["TIME"] == own["TIME"].iloc[-1]]
        repeats = bool(item(last, "ADDL").any())
        step = item(last, "II").max() if repeats else times[-1] - times[max(len(times) - 2, 0)]
        given, end = final[last.index].max(), ends[subject]
        if step <= 0 or end - given > _LATE * step:
            continue
        later = np.arange(given + step, until + step / 1e6, step)
        if len(later := later[later >= end]):
            again = last.assign(EVID=1, **dict.fromkeys(last.columns.intersection(["SS"]), 0))
            if repeats:
                added.append(again.assign(TIME=later[0], ADDL=len(later) - 1))
            else:
                copies = again.iloc[np.tile(np.arange(len(again)), len(later))]
                added.append(copies.assign(TIME=np.repeat(later, len(again))))
    return pd.concat(added)


def missed_visits(records: pd.DataFrame, visits: np.ndarray, subjects: pd.Index) -> pd.DataFrame:
    """For each of `subjects`, the later `visits` of one who stayed, with the subject's covariates.

    The visit gives the items that say what is measured, and those that count time.
    """
    seen, last = records[visits], records.drop_duplicates("subject", keep="last")
    ends = seen.groupby("subject")["TIME"].max()
    stayed = ends.index[ends >= ends.max() - (1 - _LONG) * (ends.max() - seen["TIME"].min())]
    stayed = stayed.difference(subjects) if len(stayed.difference(subjects)) else stayed
    pairs = last.loc[last["subject"].isin(subjects), ["subject", "TIME"]]
    pairs = pairs.assign(donor=np.resize(stayed, len(pairs)))
    offered = pd.DataFrame({"donor": seen["subject"], "at": seen["TIME"], "row": seen.index})
    pairs = pairs.merge(offered, on="donor").query("at > TIME")
    varies = records.select_dtypes("number").groupby("subject").nunique().gt(1).any()
    varying = varies.index[varies]
    with np.errstate(all="ignore"):
        clocks = varying[seen[varying].rank().corrwith(seen["TIME"].rank()) > 0.99]
    flags = varying[seen[varying].groupby(seen[ENDPOINT].to_numpy()).nunique().le(1).all()]
    given = [*{*clocks, *flags, *seen.columns.intersection(list(RESERVED - {"ID"})), ENDPOINT}]
    latest = pd.concat([last, seen]).drop_duplicates("subject", keep="last")
    own = latest.set_index("subject", drop=False).loc[pairs["subject"]].reset_index(drop=True)
    own[given] = records.loc[pairs["row"], given].reset_index(drop=True)
    return own
