"""Reading limits of quantification from a model's code."""

import re

import numpy as np
import pandas as pd

from pkvpc.model.endpoints import observation_kinds
from pkvpc.model.evaluate import evaluate, record_leaves
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.restored_blq import restored_records
from pkvpc.run.run import Run
from pkvpc.stats.bins import Floats

_LIMIT_NAME = re.compile("LOQ|LLQ|BLQ|BQL")


def m3_limits(run: Run, endpoint: Endpoint, name: str) -> pd.Series:
    """Return the limit that M3 code applies to each of an endpoint's records, in measured units.

    `name` is ``lloq`` or ``uloq``. The limit is NaN where the code shows none.
    """
    return _limits(run, endpoint, run.records, name)[endpoint.rows]


def unused_m3_limits(run: Run, endpoint: Endpoint, dropped: pd.DataFrame) -> pd.Series:
    """Return the LLOQ of each of an endpoint's records from M3 code that the run never reached.

    Such code applies only to BLQ samples, all of which the run `dropped`.
    """
    if dropped.empty or "F_FLAG" not in run.model.graph.variables:
        return pd.Series(np.nan, index=endpoint.rows)
    records = restored_records(run, dropped, neutral=pd.Index([])).set_index("line", drop=False)
    lines = run.records.loc[endpoint.rows, "line"]
    return _limits(run, endpoint, records, "lloq")[lines].set_axis(endpoint.rows)


def named_limits(run: Run, samples: pd.DataFrame) -> list[Floats]:
    """Evaluate on `samples` each variable whose name suggests a limit, as in ``LLOQ = 0.5``."""
    terms = [term for name, term in run.model.graph.variables.items() if _LIMIT_NAME.search(name)]
    values = evaluate(terms, record_leaves(samples, thetas=[]))
    return [values[term] + np.zeros(len(samples)) for term in terms if "DV" not in term.data_items]


def _limits(run: Run, endpoint: Endpoint, records: pd.DataFrame, name: str) -> pd.Series:
    kinds = observation_kinds(run.model, records[records["MDV"] == 0], run.thetas)
    return endpoint.measured(kinds.records[name])
