import pytest

import pkvpc
from tests.made_run import data, kept, make_run


def test_a_figure_of_the_report_is_had_by_its_name(tmp_path):
    run = pkvpc.load(make_run(tmp_path))
    points = pkvpc.figure(run, "fig-CWRES").layers[0].geom.data.query("panel == 'Time'")
    assert list(points["y"]) == pytest.approx(list(kept(data()).query("MDV == 0")["CWRES"]), 1e-4)
    with pytest.raises(pkvpc.PkvpcError, match="Did you mean `predictions`"):
        pkvpc.figure(run, "prediction")
