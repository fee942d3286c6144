"""The form of the default prediction correction, and what the model shows an endpoint to be."""

import numpy as np
import pandas as pd
import pytest

import pkvpc
from pkvpc.predictive.continuous.correction_form import correcting_predictions, settle_correction
from pkvpc.predictive.quantification_limits import find_limit
from pkvpc.predictive.study import CheckedEndpoint, ObservedStudy
from pkvpc.settings.schema import Settings
from pkvpc.settings.vpc import VpcOptions
from tests.shared import SHARED, needs_shared

NOISE = np.array([0.3, -0.2, 0.1, 0.4, 0.2, 0.5])


def study_of(pred, dv, **endpoint):
    """Two subjects with three observations each, the first of them at the time of the dose."""
    records = pd.DataFrame({"subject": [1, 1, 1, 2, 2, 2], "TAD": [0.0, 1, 2] * 2})
    own = CheckedEndpoint(np.arange(6), "DV", **endpoint)
    return ObservedStudy(records.assign(PRED=pred, DV=dv), (own,), None, "", Settings(), ()), own


@pytest.mark.parametrize(
    ("pred", "is_concentration", "expected"),
    [
        ([0, 5, 9, 0, 5, 9], False, "pred"),
        ([0, 0, 0, 0, 5, 9], False, "pred-additive"),
        ([0, 0, 0, 0, 5, 9], True, "pred"),
        ([1, -5, 9, 1, 5, 9], False, "pred-additive"),
        ([1, 5, -1e-9, 1, 5, 9], True, "pred"),
    ],
    ids=["zero at the dose", "placebo", "no drug", "negative", "solver's noise"],
)
def test_a_response_that_can_be_zero_is_corrected_by_addition(pred, is_concentration, expected):
    study, endpoint = study_of(pred, pred + NOISE, is_concentration=is_concentration)
    assert settle_correction(study, endpoint, VpcOptions())[1].correction == expected
    assert settle_correction(study, endpoint, VpcOptions(correction="pred"))[1].correction == "pred"


def test_only_the_default_correction_raises_tiny_predictions_after_a_dose():
    dv = [0, 9, 0.5, 0, 8, 2]
    tiny, usual = [0, 9, 1e-5, 0, 9, 0], [0, 9, 0.1, 0, 9, 2]
    raised, floor = correcting_predictions(*study_of(tiny, dv), VpcOptions(), "pred")
    assert (raised.tolist(), floor) == ([0, 9, 0.5, 0, 9, 0.5], 0.5)
    for pred, options in [(usual, VpcOptions()), (tiny, VpcOptions(correction="pred"))]:
        same, floor = correcting_predictions(*study_of(pred, dv), options, "pred")
        assert (same.tolist(), floor) == (pred, None)


@pytest.mark.parametrize(("lowest", "expected"), [(50.07, 50), (25.2, 25), (57, 57)])
def test_an_inferred_limit_is_the_round_number_at_which_the_values_start(lowest, expected):
    dv = np.append(0, lowest + np.arange(30.0))
    limit = find_limit(pd.DataFrame({"DV": dv}), flagged=dv == 0, stated=None, log_base=None)
    assert limit.levels == (expected,)


@pytest.mark.parametrize(
    ("path", "title", "correction", "lloq"),
    [
        ("mbbe/tests/test_files/get_parms/model2/1/bsSamp2_1.lst", "Concentration", "pred", (50,)),
        ("RNMImport/inst/examples/theoph/theoph.con", "DV", "pred", None),
        (
            "IntroBayesNONMEM_ACoP10/model/fxaInhibitAvgMAP/fxaInhibitAvgMAP/fxaInhibitAvgMAP.ctl",
            "RESP",
            "pred-additive",
            None,
        ),
    ],
)
@needs_shared
def test_published_runs_get_their_name_correction_and_limit(path, title, correction, lloq):
    result = pkvpc.vpc(SHARED / "field-runs" / path, replicates=10)
    endpoint = result.endpoint
    assert (endpoint.title, result.options.correction) == (title, correction)
    assert (endpoint.limit and endpoint.limit.levels) == lloq
